# From Greenhouse Harvest v3 to the hiring model.
use: shapes/model.yaml
streams:
  jobs:
    sql: |
      select id as external_id, name as title, status, confidential, cast(created_at as timestamptz) as created_at
      from jobs
  candidates:
    sql: |
      select id as external_id, concat_ws(' ', first_name, last_name) as name,
        email_addresses -> 0 ->> 'value' as email, phone_numbers -> 0 ->> 'value' as phone, title as headline,
        cast(created_at as timestamptz) as created_at
      from candidates
  applications:
    # A prospect has no job.
    sql: |
      select id as external_id, job_id, candidate_id, stage_name as stage, status as outcome,
        cast(created_at as timestamptz) as created_at
      from applications
  notes:
    sql: |
      select id as external_id, candidate_id, application_id, body as text,
        coalesce(visibility <> 'publicly_visible', false) as private, cast(created_at as timestamptz) as created_at
      from notes
      where ${var:import_private_notes} or coalesce(visibility = 'publicly_visible', true)
  feedback:
    sql: |
      select id as external_id, application_id, candidate_rating as rating, public_notes as text,
        cast(created_at as timestamptz) as created_at
      from scorecards
      where status = 'complete'
  offers:
    sql: |
      select id as external_id, application_id, status, cast(starts_on as date) as starts_on,
        cast(created_at as timestamptz) as created_at
      from offers
  files:
    # A file that could not be fetched comes with a later run.
    sql: |
      select id as external_id, candidate_id, application_id, type as kind,
        file.name as name, file.type as type, file.size as size, file.path as path
      from attachments
      where file.path is not null
