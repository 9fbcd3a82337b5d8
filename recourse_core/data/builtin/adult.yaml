# The built-in example: who is predicted to earn over $50,000, and what could the others do about it?
train: builtin:adult        # a fifth is held out as the applicants
target: income
favourable: ">50K"
model: logistic
# Left out: fnlwgt (a census weight), education_num (education again), and sex and race.
columns: [age, workclass, education, marital_status, occupation, relationship,
          capital_gain, capital_loss, hours_per_week, native_country]
actions:
  education:
    order: [Preschool, 1st-4th, 5th-6th, 7th-8th, 9th, 10th, 11th, 12th, HS-grad, Some-college,
            Assoc-voc, Assoc-acdm, Bachelors, Masters, Prof-school, Doctorate]
    direction: up
    max_change: 4           # levels: from school to a bachelor's degree at most
    weight: 0.5
  hours_per_week: {direction: up, max: 60, max_change: 15, weight: 0.7}
  occupation: {values: [Sales, Tech-support, Protective-serv, Prof-specialty, Exec-managerial], weight: 1.5}
  capital_gain: {direction: up, step: 100, max_change: 12000, weight: 5}   # investment income is hard to come by
groups: [sex, race]
invalidation: 0.05
