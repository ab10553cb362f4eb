# The hiring model that every shape gives: its streams, how they refer to each other, and what people map.
from: store.raw
to: store.ready
key: external_id
allow_empty: true
streams:
  # title, status, confidential, created_at
  jobs: {}
  # name, email, phone, headline, created_at
  candidates: {}
  # stage, outcome, created_at
  applications:
    refs: {job_id: jobs, candidate_id: candidates}
    map: {stage: stages, outcome: outcomes}
  # text, private, created_at
  notes:
    refs: {candidate_id: candidates, application_id: applications}
  # rating, text, created_at
  feedback:
    refs: {application_id: applications}
    map: {rating: ratings}
  # status, starts_on, created_at
  offers:
    refs: {application_id: applications}
    map: {status: offer_states}
  # kind, name, type, size, and the file's path in `blobs`
  files:
    refs: {candidate_id: candidates, application_id: applications}
