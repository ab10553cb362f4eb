with documents as (
  -- A reference such as urn:uuid:... holds only within its bundle.
  select file_number, doc, case when json_text(doc, 'resourceType') = 'Bundle' then md5(doc) else '' end as bundle
  from resources
), people as (
  select bundle, unnest(json_all(doc,
    '[resourceType=Patient]',
    'entry[resource.resourceType=Patient]',
    'entry.resource.entry[resource.resourceType=Patient]')) as entry
  from documents
), handles as (
  select bundle, unnest(json_all(entry, 'fullUrl', 'resource.identifier', 'identifier')) as handle,
    coalesce(json_text(entry, 'resource.id', 'id'), regexp_replace(json_text(entry, 'fullUrl'), '^urn:(uuid|oid):|^.*/', ''),
      md5(json_first(entry, 'resource', ''))) as id
  from people
), aliases as (
  select bundle, id, coalesce(json_text(handle, ''),
    'Patient?identifier=' || coalesce(json_text(handle, 'system') || '|', '') || json_text(handle, 'value')) as link
  from handles
), known as (
  select case when starts_with(link, 'urn:') then bundle else '' end || link as target, min(id) as patient_id
  from aliases group by 1 having min(id) = max(id)
), entries as (
  select file_number, bundle, unnest(json_all(doc,
    '[resourceType=Encounter]',
    'entry[resource.resourceType=Encounter]',
    'entry.resource.entry[resource.resourceType=Encounter]')) as entry
  from documents
), found as (
  select file_number, bundle, json_text(entry, 'fullUrl') as url, json_first(entry, 'resource', '') as r from entries
), versions as (
  select file_number, bundle,
    coalesce(json_text(r, 'id'), regexp_replace(url, '^urn:(uuid|oid):|^.*/', ''), md5(r)) as id,
    json_text(r, 'meta.lastUpdated') as updated,
    coalesce(replace(json_text(r, 'subject.reference', 'patient.reference'), '%7C', '|'),
      'Patient?identifier=' || coalesce(json_text(r, 'subject.identifier.system') || '|', '')
        || json_text(r, 'subject.identifier.value')) as link,
    json_text(r, 'period.start', 'actualPeriod.start') as start,
    json_text(r, 'period.end', 'actualPeriod.end') as stop,
    json_text(r, 'class.code', 'class.coding.code') as class,
    json_text(r, 'status') as status,
    json_first(r, 'type.coding[code]') as coding,
    json_text(r, 'reasonCode.coding.code', 'reason.coding.code', 'reason.value.concept.coding.code') as reason_code
  from found
), ranked as (
  select *, case when starts_with(link, 'urn:') then bundle else '' end || link as wanted,
    row_number() over (
      partition by id order by try_cast(updated as timestamptz) desc nulls last, file_number desc) as recency
  from versions
)
select ${option:id_prefix} || id as id,
  ${option:id_prefix} || coalesce(patient_id, case when link !~ '(^|/)Group[/?]' then
    regexp_replace(link, '^(?:urn:(?:uuid|oid):|(?:.*/)?Patient/)([^/]+)(?:/_history/.*)?$', '\1') end) as patient,
  start, stop, class, status,
  json_text(coding, 'code') as code,
  json_text(coding, 'system') as code_system,
  json_text(coding, 'display') as description,
  reason_code
from ranked left join known on wanted = target
where recency = 1
