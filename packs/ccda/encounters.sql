with visits as (
  select file_number, hl7_time(json_text(doc, 'effectiveTime.value')) as issued,
    json_first(doc, 'recordTarget.patientRole') as person,
    -- Other moods are plans, and a null flavour stands for "no encounters".
    unnest(json_all(doc,
      'componentOf.encompassingEncounter[!nullFlavor]',
      'component.structuredBody.component.section.entry.encounter[moodCode=EVN][!nullFlavor][negationInd!=true]',
      'component.structuredBody.component.section.component.section.entry.encounter[moodCode=EVN][!nullFlavor][negationInd!=true]'
    )) as visit
  from documents
), parts as (
  select file_number, issued, visit, md5(person) as person_digest,
    json_first(person,
      'id[root=${option:id_root}][extension][!nullFlavor]',
      'id[root!=2.16.840.1.113883.4.1][extension][!nullFlavor]',
      'id[extension][!nullFlavor]',
      'id[root][!nullFlavor]') as person_id,
    json_first(visit, 'id[extension][!nullFlavor]', 'id[root][!nullFlavor]') as visit_id,
    json_first(visit, 'code[code]', 'code.translation[code]') as coding
  from visits
), versions as (
  select file_number, issued,
    coalesce(concat(json_text(person_id, 'root'), ':') || json_text(person_id, 'extension'),
      case when json_text(person_id, 'root') like '%-%' then lower(json_text(person_id, 'root')) end,
      person_digest) as patient,
    coalesce(concat(json_text(visit_id, 'root'), ':') || json_text(visit_id, 'extension'),
      case when json_text(visit_id, 'root') like '%-%' then lower(json_text(visit_id, 'root')) end,
      md5(visit)) as id,
    hl7_time(json_text(visit, 'effectiveTime.low.value', 'effectiveTime.value')) as start,
    hl7_time(json_text(visit, 'effectiveTime.high.value')) as stop,
    json_text(visit, 'code[codeSystem=2.16.840.1.113883.5.4].code', 'code.translation[codeSystem=2.16.840.1.113883.5.4].code') as class,
    case json_text(visit, 'statusCode.code') when 'completed' then 'finished' when 'active' then 'in-progress' end as status,
    json_text(coding, 'code') as code,
    case json_text(coding, 'codeSystem')
      when '2.16.840.1.113883.6.96' then 'http://snomed.info/sct'
      when '2.16.840.1.113883.6.12' then 'http://www.ama-assn.org/go/cpt'
      when '2.16.840.1.113883.5.4' then 'http://terminology.hl7.org/CodeSystem/v3-ActCode'
      else 'urn:oid:' || json_text(coding, 'codeSystem')
    end as code_system,
    json_text(coding, 'displayName') as description,
    json_text(visit, 'entryRelationship[typeCode=RSON].observation.value.code',
      'entryRelationship.act.entryRelationship.observation.value.code') as reason_code
  from parts
), ranked as (
  -- Some systems use one encounter id for several patients.
  select *, row_number() over (
    partition by patient, id order by issued desc nulls last, file_number desc, code nulls last) as recency
  from versions
)
select ${option:id_prefix} || patient || ':' || id as id, ${option:id_prefix} || patient as patient,
  start, stop, class, status, code, code_system, description, reason_code
from ranked where recency = 1
