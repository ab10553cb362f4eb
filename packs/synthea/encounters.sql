select ${option:id_prefix} || id as id,
  ${option:id_prefix} || patient as patient,
  start as start,
  stop as stop,
  case lower(encounterclass)
    when 'ambulatory' then 'AMB' when 'outpatient' then 'AMB' when 'wellness' then 'AMB' when 'urgentcare' then 'AMB'
    when 'emergency' then 'EMER' when 'inpatient' then 'IMP' when 'snf' then 'IMP'
    when 'home' then 'HH' when 'hospice' then 'HH' when 'virtual' then 'VR'
    else encounterclass
  end as class,
  case when stop is not null then 'finished' end as status,
  code as code,
  case when code is not null then 'http://snomed.info/sct' end as code_system,
  description as description,
  reasoncode as reason_code
from encounters
