# Gitea. Needs url, which ends in /api/v1/, and an access token as auth.bearer.
paginate: {page: page, limit: limit, size: 50}
# A repository answers 404 for what it has switched off.
streams:
  repositories: {get: user/repos, key: id}
  issues:
    get: "repos/{repositories.owner.login}/{repositories.name}/issues"
    attachments:
      "assets[].browser_download_url": {as: files, name: "assets[].name"}
    params: {state: all, type: issues}
    key: id
    add: {repository_id: "{repositories.id}"}
    refs: {repository_id: repositories}
    ignore: [404]
  comments:
    get: "repos/{repositories.owner.login}/{repositories.name}/issues/comments"
    attachments:
      "assets[].browser_download_url": {as: files, name: "assets[].name"}
    key: id
    add: {repository_id: "{repositories.id}"}
    refs: {repository_id: repositories}
    ignore: [404]
  labels:
    get: "repos/{repositories.owner.login}/{repositories.name}/labels"
    key: id
    add: {repository_id: "{repositories.id}"}
    refs: {repository_id: repositories}
    ignore: [404]
  milestones:
    get: "repos/{repositories.owner.login}/{repositories.name}/milestones"
    params: {state: all}
    key: id
    add: {repository_id: "{repositories.id}"}
    refs: {repository_id: repositories}
    ignore: [404]
  releases:
    get: "repos/{repositories.owner.login}/{repositories.name}/releases"
    attachments:
      "assets[].browser_download_url": {as: files, name: "assets[].name"}
    key: id
    add: {repository_id: "{repositories.id}"}
    refs: {repository_id: repositories}
    ignore: [404]
