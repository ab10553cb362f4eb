step: lever
vars: {lever: true, import_private_notes: false}
choices:
  stages: {New applicant: New}
  outcomes: {Withdrew: Withdrawn}
  ratings: {4 - Strong Yes: Strong yes}
  offer_states: {signed: Accepted}
