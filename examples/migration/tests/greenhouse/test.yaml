step: greenhouse
vars: {greenhouse: true, import_private_notes: false}
choices:
  stages: {Application Review: New, Phone Screen: Screen}
  outcomes: {in_process: Active, hired: Hired, rejected: Rejected}
  ratings: {strong_yes: Strong yes}
  offer_states: {Deprecated: Replaced}
