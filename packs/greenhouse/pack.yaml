# Greenhouse Harvest v3. Needs auth.oauth2.client_id and client_secret.
url: https://harvest.greenhouse.io/v3/
auth: {oauth2: {token_url: "https://auth.greenhouse.io/token", client_auth: basic}}
paginate: link
params: {per_page: 500}
streams:
  candidates:
    get: candidates
    key: id
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  jobs:
    get: jobs
    key: id
    refs: {department_id: departments}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  applications:
    get: applications
    key: id
    refs: {candidate_id: candidates, job_id: jobs, source_id: sources}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  application_stages:
    get: application_stages
    key: id
    refs: {application_id: applications, job_interview_stage_id: job_interview_stages}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  job_interview_stages:
    get: job_interview_stages
    key: id
    refs: {job_id: jobs}
  job_posts:
    get: job_posts
    key: id
    refs: {job_id: jobs}
  openings:
    get: openings
    key: id
    refs: {job_id: jobs}
  offers:
    get: offers
    key: id
    refs: {application_id: applications}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  interviews:
    get: interviews
    key: id
    refs: {application_id: applications}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  scorecards:
    get: scorecards
    key: id
    refs: {application_id: applications}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  rejection_details:
    get: rejection_details
    key: id
    refs: {application_id: applications}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  notes:
    get: notes
    key: id
    refs: {candidate_id: candidates}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  candidate_educations:
    get: candidate_educations
    key: id
    refs: {candidate_id: candidates}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  attachments:
    get: attachments
    key: id
    refs: {application_id: applications, candidate_id: candidates}
    # The link expires after seven days.
    attachments:
      url: {as: file, name: filename, version: [id], refresh: "attachments?ids={id}"}
    cursor: {column: updated_at, param: updated_at, template: "gte|{value}"}
  users: {get: users, key: id}
  departments: {get: departments, key: id}
  offices: {get: offices, key: id}
  sources: {get: sources, key: id}
  rejection_reasons: {get: rejection_reasons, key: id}
  custom_fields: {get: custom_fields, key: id}
  custom_field_options: {get: custom_field_options, key: id}
