# How the new system's API takes the hiring model. Change the paths to its own, and add a `body` where it has other
# names for the columns.
rate: 10/s
new_id: $.id
streams:
  jobs:
    post: jobs
    find: {get: "jobs?external_id={external_id}"}
    update: {patch: "jobs/{new_id}"}
    undo: {delete: "jobs/{new_id}"}
  candidates:
    post: candidates
    find: {get: "candidates?external_id={external_id}"}
    update: {patch: "candidates/{new_id}"}
    undo: {delete: "candidates/{new_id}"}
  applications:
    post: applications
    find: {get: "applications?external_id={external_id}"}
    update: {patch: "applications/{new_id}"}
    undo: {delete: "applications/{new_id}"}
  notes:
    post: notes
    find: {get: "notes?external_id={external_id}"}
    update: {patch: "notes/{new_id}"}
    undo: {delete: "notes/{new_id}"}
  feedback:
    post: feedback
    find: {get: "feedback?external_id={external_id}"}
    update: {patch: "feedback/{new_id}"}
    undo: {delete: "feedback/{new_id}"}
  offers:
    post: offers
    find: {get: "offers?external_id={external_id}"}
    update: {patch: "offers/{new_id}"}
    undo: {delete: "offers/{new_id}"}
  files:
    post: files
    upload: {from: blobs, file: "{path}", name: "{name}", type: "{type}", field: file}
    find: {get: "files?external_id={external_id}"}
    undo: {delete: "files/{new_id}"}
