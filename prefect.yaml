# The deployments. `recourse serve JOB --runs DIR` registers them for your job, and runs them.
# To do it by hand, put your job below, make a process work pool called `recourse`, and run
#   RECOURSE_RUNS=/absolute/folder prefect deploy --all
name: recourse-flows

# Workers import the flows from the installed package, so there is no code to fetch.
pull: []

definitions:
  pool: &pool
    name: recourse
  # Runs start in a temporary folder, so every path is absolute or a URL.
  job: &job
    train: builtin:adult
    target: income
    favourable: ">50K"
    model: &model logistic
    columns: [age, workclass, education, marital_status, occupation, capital_gain, hours_per_week]
    actions:
      hours_per_week: {direction: up, max: 60}
      capital_gain: {direction: up, step: 100, max_change: 10000}
    groups: [sex]

deployments:
  - name: nightly
    entrypoint: recourse_flows.flows.advise.advise
    work_pool: *pool
    parameters:
      job: *job
      out: "{{ $RECOURSE_RUNS }}/advise/{run}"
      margin_from: "{{ $RECOURSE_RUNS }}/monitor"
      # Only the schedule issues advice. A run that someone starts by hand is a trial, unless they turn this off.
      trial: true
    schedules:
      - {slug: nightly, cron: "0 2 * * *", timezone: UTC, parameters: {trial: false}}

  - name: daily
    entrypoint: recourse_flows.flows.monitor.monitor
    work_pool: *pool
    parameters:
      runs: ["{{ $RECOURSE_RUNS }}/advise"]
      model: *model
      job: *job
      history: "{{ $RECOURSE_RUNS }}/monitor"
      allow_empty: true
      out: "{{ $RECOURSE_RUNS }}/monitor/{run}"
    schedules:
      - {slug: daily, cron: "0 6 * * *", timezone: UTC}

  - name: broken-promise
    entrypoint: recourse_flows.flows.alert.alert
    work_pool: *pool
    triggers:
      - name: Alert when the promise is broken
        type: event
        expect: [recourse.promise.broken]
        match:
          prefect.resource.id: recourse.monitor
        parameters:
          finding: "{{ event.payload.finding }}"
          report: "{{ event.payload.report }}"

  - name: on-demand
    entrypoint: recourse_flows.flows.notices.notices
    work_pool: *pool
    parameters:
      job: *job
      out: "{{ $RECOURSE_RUNS }}/notices/{run}"

  - name: on-demand
    entrypoint: recourse_flows.flows.compare.compare
    work_pool: *pool
    parameters:
      job: *job
      out: "{{ $RECOURSE_RUNS }}/compare/{run}"

  - name: on-demand
    entrypoint: recourse_flows.flows.audit.audit
    work_pool: *pool
    parameters:
      job: *job
      out: "{{ $RECOURSE_RUNS }}/audit/{run}"

  - name: on-demand
    entrypoint: recourse_flows.flows.manipulate.manipulate
    work_pool: *pool
    parameters:
      dataset: german
      method: wachter
      out: "{{ $RECOURSE_RUNS }}/manipulate/{run}"

  - name: on-demand
    entrypoint: recourse_flows.flows.reproduce.reproduce
    work_pool: *pool
    parameters:
      paper: robust-recourse
      out: "{{ $RECOURSE_RUNS }}/reproduce/{run}"
