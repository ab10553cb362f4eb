with entries as (
  select file_number, unnest(json_all(doc,
    '[resourceType=Patient]',
    'entry[resource.resourceType=Patient]',
    'entry.resource.entry[resource.resourceType=Patient]')) as entry
  from resources
), found as (
  select file_number, json_text(entry, 'fullUrl') as url, json_first(entry, 'resource', '') as r from entries
), parts as (
  select file_number, r,
    coalesce(json_text(r, 'id'), regexp_replace(url, '^urn:(uuid|oid):|^.*/', ''), md5(r)) as id,
    json_first(r, 'name[use=official]', 'name[use=usual]', 'name[use!=old][use!=maiden]', 'name') as name,
    json_first(r, 'address[use=home][!period.end]', 'address[use!=old][!period.end]', 'address') as home,
    json_text(r, 'extension[url=http://hl7.org/fhir/us/core/StructureDefinition/us-core-race].extension[url=ombCategory].valueCoding.code') as race_code,
    json_text(r, 'extension[url=http://hl7.org/fhir/us/core/StructureDefinition/us-core-ethnicity].extension[url=ombCategory].valueCoding.code') as ethnicity_code
  from found
), versions as (
  select id, file_number,
    json_text(r, 'meta.lastUpdated') as updated,
    json_text(name, 'family') as family_name,
    json_text(name, 'given') as given_name,
    json_text(r, 'gender') as gender,
    json_text(r, 'birthDate') as birthdate,
    left(json_text(r, 'deceasedDateTime'), 10) as deathdate,
    case race_code
      when '1002-5' then 'native' when '2028-9' then 'asian' when '2054-5' then 'black'
      when '2076-8' then 'hawaiian' when '2106-3' then 'white' when '2131-1' then 'other'
    end as race,
    case ethnicity_code when '2135-2' then 'hispanic' when '2186-5' then 'nonhispanic' end as ethnicity,
    nullif(array_to_string(json_texts(home, 'line'), ', '), '') as address,
    json_text(home, 'city') as city,
    json_text(home, 'state') as state,
    json_text(home, 'postalCode') as zip
  from parts
), ranked as (
  select *, row_number() over (
    partition by id order by try_cast(updated as timestamptz) desc nulls last, file_number desc) as recency
  from versions
)
select ${option:id_prefix} || id as id, family_name, given_name, gender, birthdate, deathdate, race, ethnicity,
  address, city, state, zip
from ranked where recency = 1
