# What the shape needs of Lever. Add `"*": {}` to keep all its streams in store.raw.
streams:
  postings: {}
  stages: {}
  archive_reasons: {}
  opportunities: {}
  applications: {}
  notes: {}
  feedback: {}
  offers: {}
  resumes: {attachments: {download: {to: blobs}}}
  files: {attachments: {download: {to: blobs}}}
