# German credit: what could someone who is rated a bad risk change about the loan, or about their finances?
train: builtin:german       # a fifth is held out as the applicants
target: credit
favourable: good
model: logistic
threshold: 0.6
# With 800 rows to learn from, every further column makes retraining less predictable, and so the promise dearer.
columns: [checking, duration, credit_history, amount, savings, employment, installment_rate, other_debtors, other_plans]
actions:
  duration: {direction: down, min: 6, step: 3}
  amount: {direction: down, min: 500, step: 50}
  installment_rate: {direction: down}
  savings: {order: [below 100 DM, 100 to 500 DM, 500 to 1000 DM, 1000 DM or more], direction: up}
  other_debtors: {values: [guarantor], weight: 3}
  other_plans: {values: [none]}
groups: [sex]
invalidation: 0.1           # so few rows put 5% out of reach for four in ten of those refused
