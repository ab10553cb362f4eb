# C-CDA documents, one in each XML file. Needs a `url`.
options:
  id_prefix: ""
  # The OID of the patient ids to go by, where documents have several.
  id_root: ""
# In this shape, no member depends on what the other documents have.
xml: {rows: ClinicalDocument, lists: ["*"], objects: ["*"]}
inputs:
  documents: {files: ["*.xml", "*.xml.*"], documents: true}
views:
  patients: {key: id, by_file: true}
  encounters: {key: id, refs: {patient: patients}, by_file: true}
