# FHIR as JSON: bundles, single resources, and the NDJSON of a bulk export. Needs a `url`.
options:
  id_prefix: ""
inputs:
  # A file's name need not say what it holds.
  resources: {files: ["*.json", "*.json.*", "*.ndjson*", "*.jsonl*"], documents: true}
views:
  patients: {key: id, by_file: true}
  encounters: {key: id, refs: {patient: patients}, by_file: true}
