train: history.csv
applicants: today.parquet
id: application
target: outcome
favourable: repaid
model: model.joblib
actions:
  income: {direction: up, step: 500, max_change: 10000, weight: 2}
  debt: {direction: down, step: 100}
  savings: {direction: up, step: 100, max_change: 8000}
  years_in_job: {direction: up, max_change: 3}
  late_30: {direction: down}      # late payments age out of the record
  late_90: {direction: down}
rules:
  derived: {dti: debt / income}
  linked: [{column: years_in_job, moves: age}]
  require: [late_90 <= late_30]
  max_changes: 3
reasons:
  dti: Debt is high for the income
  years_in_job: Short time in the current job
  late_30: Recent late payments
alternatives: 2
groups: [sex]
invalidation: 0.1
