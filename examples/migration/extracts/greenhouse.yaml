# What the shape needs of Greenhouse. Add `"*": {}` to keep all its streams in store.raw.
streams:
  jobs: {}
  candidates: {}
  applications: {}
  notes: {}
  scorecards: {}
  offers: {}
  attachments: {attachments: {url: {to: blobs}}}
