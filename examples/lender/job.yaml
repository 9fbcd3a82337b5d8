train: history.csv
applicants: today.parquet
id: application
target: outcome
favourable: repaid
model: model.joblib
actions:
  income: {direction: up, precision: 500, max_change: 0.25 * income, weight: 2}
  debt: {direction: down, precision: 100}
  savings: {direction: up, precision: 100, max_change: 8000}
  years_in_job: {direction: up, max_change: 3}
  late_30: {direction: down}      # late payments age out of the record
  late_90: {direction: down}
rules:
  derived: {dti: debt / income}
  linked: [{column: years_in_job, moves: age}]
  require: [late_90 <= late_30]
  max_changes: 3
alternatives: 2
groups: [sex]
invalidation: 0.1
reasons:
  dti: {text: Your debt is high for your income, code: D1}
  debt: {text: Your debt is high for your income}
  income: {text: Your debt is high for your income}
  savings: {text: 'Your savings are low, or we could not confirm them', code: S1}
  years_in_job: {text: You have been in your job for a short time, code: E1}
  late_30: {text: You have recent late payments, code: P1}
  late_90: {text: You have recent late payments}
  housing: {text: Your type of housing, code: H1}
  age: {text: Your age, code: A1}
notices:
  sender: Example Lender
  columns:
    income: {name: yearly income, unit: money}
    debt: {name: total debt, unit: money}
    savings: {name: savings, unit: money}
    years_in_job: {name: time in your job, unit: year}
    late_30: {name: number of recent payments made 30 or more days late}
    late_90: {name: number of recent payments made 90 or more days late}
    dti: {name: debt as a share of income, unit: fraction}
