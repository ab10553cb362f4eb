select ${option:id_prefix} || id as id,
  "last" as family_name,
  "first" as given_name,
  case lower(gender) when 'f' then 'female' when 'm' then 'male' else lower(gender) end as gender,
  cast(birthdate as text) as birthdate,
  cast(deathdate as text) as deathdate,
  lower(race) as race,
  lower(ethnicity) as ethnicity,
  address as address,
  city as city,
  state as state,
  zip as zip
from patients
