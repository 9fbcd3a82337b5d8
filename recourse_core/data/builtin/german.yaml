# German credit: what could someone who is rated a bad risk change about the loan, or about their finances?
train: builtin:german       # a fifth is held out as the applicants
target: credit
favourable: good
model: logistic
threshold: 0.7
# Left out: sex, personal_status (which gives sex away) and foreign_worker.
columns: [checking, duration, credit_history, purpose, amount, savings, employment, installment_rate, other_debtors,
          residence_since, property, age, other_plans, housing, existing_credits, job, dependants, telephone]
actions:
  duration: {direction: down, min: 6, step: 3}
  amount: {direction: down, min: 500, step: 50}
  installment_rate: {direction: down}
  savings: {order: [below 100 DM, 100 to 500 DM, 500 to 1000 DM, 1000 DM or more], direction: up, weight: 0.5}
  other_debtors: {values: [guarantor], weight: 2}
  other_plans: {values: [none]}
groups: [sex]
invalidation: 0.05
