# Synthea's CSV export. Needs a `url`.
options:
  id_prefix: ""
inputs:
  patients:
    files: ["patients*", "*[-_.]patients.*", "patients/**/*"]
    text: [id, first, last, gender, race, ethnicity, address, city, state, zip]
    optional: [first, last, deathdate, race, ethnicity, address, city, state, zip]
  encounters:
    files: ["encounters*", "*[-_.]encounters.*", "encounters/**/*"]
    text: [id, patient, start, stop, encounterclass, code, description, reasoncode]
    optional: [stop, encounterclass, code, description, reasoncode]
views:
  patients: {key: id}
  encounters: {key: id, refs: {patient: patients}}
