with people as (
  select file_number, hl7_time(json_text(doc, 'effectiveTime.value')) as issued,
    unnest(json_all(doc, 'recordTarget.patientRole')) as person
  from documents
), parts as (
  select file_number, issued, person,
    -- A Social Security number is the last choice among ids with an extension.
    json_first(person,
      'id[root=${option:id_root}][extension][!nullFlavor]',
      'id[root!=2.16.840.1.113883.4.1][extension][!nullFlavor]',
      'id[extension][!nullFlavor]',
      'id[root][!nullFlavor]') as person_id,
    json_first(person, 'patient.name[use=L]', 'patient.name') as name,
    json_first(person, 'addr[use=HP]', 'addr[use=H]', 'addr[!nullFlavor]') as home
  from people
), versions as (
  select file_number, issued,
    -- An OID alone names a system, and only a UUID alone names a person.
    coalesce(concat(json_text(person_id, 'root'), ':') || json_text(person_id, 'extension'),
      case when json_text(person_id, 'root') like '%-%' then lower(json_text(person_id, 'root')) end,
      md5(person)) as id,
    json_text(name, 'family[qualifier!=BR]', 'family') as family_name,
    json_text(name, 'given') as given_name,
    case upper(json_text(person, 'patient.administrativeGenderCode.code', 'patient.administrativeGenderCode.nullFlavor'))
      when 'F' then 'female' when 'M' then 'male' when 'UN' then 'other' when 'OTH' then 'other' when 'UNK' then 'unknown'
    end as gender,
    left(hl7_time(json_text(person, 'patient.birthTime.value')), 10) as birthdate,
    left(hl7_time(json_text(person, 'patient.deceasedTime.value')), 10) as deathdate,
    case json_text(person, 'patient.raceCode.code')
      when '1002-5' then 'native' when '2028-9' then 'asian' when '2054-5' then 'black'
      when '2076-8' then 'hawaiian' when '2106-3' then 'white' when '2131-1' then 'other'
    end as race,
    case json_text(person, 'patient.ethnicGroupCode.code')
      when '2135-2' then 'hispanic' when '2186-5' then 'nonhispanic'
    end as ethnicity,
    nullif(array_to_string(json_texts(home, 'streetAddressLine'), ', '), '') as address,
    json_text(home, 'city') as city,
    json_text(home, 'state') as state,
    json_text(home, 'postalCode') as zip
  from parts
), ranked as (
  select *, row_number() over (partition by id order by issued desc nulls last, file_number desc) as recency
  from versions
)
select ${option:id_prefix} || id as id, family_name, given_name, gender, birthdate, deathdate, race, ethnicity,
  address, city, state, zip
from ranked where recency = 1
