"""Tracing and analysis of a user's program, for `qscope debug`. docs/code.md has the method.

Recording:
    source_loader.py, launcher.py    run the program in a subprocess under recorder/
    program_runner.py                runs it again, and detects edits
    submissions.py                   copies its directory, for marking
    trace_reader.py                  decodes the recorder's messages into a `Recording`

What the program did:
    graph.py                         reduces the traced data flow to linear combinations
    write_groups.py                  finds the value tables among everything that is written
    transitions.py                   extracts the steps from the logged calls
    table_layout.py                  matches a table's keys to states and actions
    table_history.py                 reconstructs a table at any write
    training_runs.py                 pairs a table with the steps that it learns from
    recorded_world.py, environment_matching.py    map those steps to a world

A learner:
    update_samples.py                splits each traced update into old value, bootstrap and rest
    least_squares.py                 fits the same parts where there is no data flow
    weights.py, constants.py         the invariants on those parts, and the names of α and γ
    verification.py                  computes what a rule gives for every logged write
    update_evidence.py               holds the samples, their constants and step sizes
    rule_selection.py                chooses among the rules that they leave open
    update_analysis.py               holds that rule, and each write's status
    epsilon_inference.py             finds the random comparison that decides exploration
    analysis.py                      holds those results for one training run

A planner:
    planner_detection.py             tells a planner from a learner
    planner.py, planner_model.py     compare traced backups with the environment's table `P`
    planner_sweeps.py                the values after each sweep

The report:
    checks/                          derive findings from the analyses
    formulas.py, equations.py        write an update in the program's names, and in numbers
    report.py, verdicts.py           assemble the findings and the verdict
    descriptions.py, report_text.py, report_json.py    write it as sentences, text and JSON
    reruns.py                        compares two reports
    program_report.py                `agent.debug`
    reference_training.py            trains qscope's learner with the program's settings
    playback_adapter.py              converts a training run to a `Run` for the app
"""
