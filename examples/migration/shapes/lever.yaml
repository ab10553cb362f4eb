# From Lever to the hiring model. An opportunity is an application, and its contact is the candidate.
use: shapes/model.yaml
streams:
  jobs:
    sql: |
      select id as external_id, text as title,
        case when state in ('published', 'internal') then 'open' when state in ('draft', 'pending') then 'draft'
          else 'closed' end as status,
        confidentiality = 'confidential' as confidential, to_timestamp_millis(createdAt) as created_at
      from postings
  candidates:
    # A person's latest opportunity has their details.
    sql: |
      select contact as external_id, name, emails ->> 0 as email, phones -> 0 ->> 'value' as phone,
        nullif(headline, '') as headline, to_timestamp_millis(first_seen) as created_at
      from (
        select contact, name, emails, phones, headline, min(createdAt) over (partition by contact) as first_seen,
          row_number() over (partition by contact order by createdAt desc, id) as age
        from opportunities
      )
      where age = 1
  applications:
    # An opportunity that has not applied to a posting has no job.
    sql: |
      select o.id as external_id, a.posting as job_id, o.contact as candidate_id, s.text as stage,
        case when o.archived is null then 'Active' else coalesce(r.text, 'Archived') end as outcome,
        to_timestamp_millis(o.createdAt) as created_at
      from opportunities o
      left join (select opportunity_id, max(posting) as posting from applications group by 1) a on a.opportunity_id = o.id
      left join stages s on s.id = o.stage
      left join archive_reasons r on r.id = (o.archived ->> 'reason')
  notes:
    # A note's fields are its comments.
    sql: |
      select n.id as external_id, o.contact as candidate_id, o.id as application_id,
        string_agg(f.field ->> 'value', chr(10) order by f.place) as text, coalesce(cast(n.secret as boolean), false) as private,
        to_timestamp_millis(n.createdAt) as created_at
      from notes n
      join opportunities o on o.id = n.opportunity_id
      left join (
        select id, unnest(json_get_array(fields)) as field, unnest(range(cast(json_length(fields) as bigint))) as place
        from notes
      ) f on f.id = n.id
      where n.deletedAt is null and (${var:import_private_notes} or not coalesce(cast(n.secret as boolean), false))
      group by n.id, o.contact, o.id, n.secret, n.createdAt
  feedback:
    sql: |
      select b.id as external_id, b.opportunity_id as application_id,
        max(case when (f.field ->> 'type') = 'score-system' then f.field ->> 'value' end) as rating,
        string_agg((f.field ->> 'text') || ': ' || (f.field ->> 'value'), chr(10) order by f.place) as text,
        to_timestamp_millis(b.createdAt) as created_at
      from feedback b
      left join (
        select id, unnest(json_get_array(fields)) as field, unnest(range(cast(json_length(fields) as bigint))) as place
        from feedback
      ) f on f.id = b.id
      where b.deletedAt is null
      group by b.id, b.opportunity_id, b.createdAt
  offers:
    sql: |
      select x.id as external_id, x.opportunity_id as application_id, x.status,
        cast(to_timestamp_millis(try_cast(f.field ->> 'value' as bigint)) as date) as starts_on,
        to_timestamp_millis(x.createdAt) as created_at
      from offers x
      left join (select id, unnest(json_get_array(fields)) as field from offers) f
        on f.id = x.id and (f.field ->> 'identifier') = 'anticipated_start_date'
  files:
    # A file that could not be fetched comes with a later run. As JSON, both sides fit even if one has no rows.
    sql: |
      select f.id as external_id, o.contact as candidate_id, o.id as application_id, kind,
        download ->> 'name' as name, download ->> 'type' as type, cast(download ->> 'size' as bigint) as size,
        download ->> 'path' as path
      from (
        select id, opportunity_id, 'resume' as kind, to_json(download) as download from resumes
        union all
        select id, opportunity_id, 'other' as kind, to_json(download) as download from files
      ) f
      join opportunities o on o.id = f.opportunity_id
      where (download ->> 'path') is not null
