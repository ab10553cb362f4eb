# Lever. Needs the API key as auth.basic.user.
url: https://api.lever.co/v1/
rate: 10/s
rows: $.data
paginate: {cursor: $.next, param: offset, more: $.hasNext, limit: limit, size: 100}
streams:
  # Without `confidentiality`, Lever leaves confidential rows out in silence.
  opportunities:
    get: opportunities
    params: {confidentiality: all}
    key: id
    # The filter does not follow `updatedAt`.
    cursor: {clock: true, param: updated_at_start, format: epoch_ms}
  postings: {get: postings, params: {confidentiality: all}, key: id}
  requisitions: {get: requisitions, params: {confidentiality: all}, key: id}
  users: {get: users, key: id}
  stages: {get: stages, key: id}
  archive_reasons: {get: archive_reasons, key: id}
  sources: {get: sources}
  tags: {get: tags}
  applications:
    get: "opportunities/{opportunities.id}/applications"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  resumes:
    get: "opportunities/{opportunities.id}/resumes"
    key: id
    attachments:
      download: {get: "opportunities/{opportunity_id}/resumes/{id}/download", name: file.name}
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  files:
    get: "opportunities/{opportunities.id}/files"
    key: id
    attachments:
      download: {get: "opportunities/{opportunity_id}/files/{id}/download", name: name}
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  notes:
    get: "opportunities/{opportunities.id}/notes"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  feedback:
    get: "opportunities/{opportunities.id}/feedback"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  interviews:
    get: "opportunities/{opportunities.id}/interviews"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  offers:
    get: "opportunities/{opportunities.id}/offers"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  forms:
    get: "opportunities/{opportunities.id}/forms"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
  referrals:
    get: "opportunities/{opportunities.id}/referrals"
    key: id
    add: {opportunity_id: "{opportunities.id}"}
    refs: {opportunity_id: opportunities}
