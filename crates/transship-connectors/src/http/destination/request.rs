//! From rows to requests. An error of kind `Data` is about the row alone.

use reqwest::Method;
use transship_core::{Error, Result};

use super::book::{Draft, Record};
use super::outlet::Outlet;
use super::route::{Form, INDEX, NEW_ID, RECORDS, names_in};
use crate::http::JsonPath;
use crate::http::client::{Payload, Request, header};
use crate::http::json::{Json, quoted};
use crate::http::template::{Values, fill_text, fill_url, set_param};

pub fn parse(row: &str) -> Result<Json<'_>> {
    Json::parse(row).map_err(Error::system)
}

/// The one of `columns` that a placeholder starts with, in any letter case, and the path within that column.
pub fn column_of<'a, 'n>(name: &'n str, columns: &[&'a str]) -> Option<(&'a str, &'n str)> {
    let named = |name: &str| {
        let folded = || columns.iter().find(|column| column.to_lowercase() == name.to_lowercase());
        columns.iter().find(|column| **column == name).or_else(folded).copied()
    };
    let (first, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
    named(name).map(|column| (column, "")).or_else(|| Some((named(first)?, rest)))
}

/// As JSON. What the row lacks is null.
pub fn value_of<'a>(row: &Json<'a>, name: &str) -> &'a str {
    let nested = || match column_of(name, &row.keys())? {
        (column, "") => row.member(column),
        (column, path) => Json::parse(row.member(column)?).ok()?.find(&JsonPath::try_from(format!("${path}")).ok()?),
    };
    row.member(name).or_else(nested).unwrap_or("null")
}

pub fn values_of<'n>(row: &str, names: impl IntoIterator<Item = &'n str>) -> Result<Values> {
    let mut names = names.into_iter().peekable();
    let Some(row) = names.peek().map(|_| parse(row)).transpose()? else { return Ok(Values::new()) };
    Ok(names.map(|name| (name.to_owned(), value_of(&row, name).to_owned())).collect())
}

pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let members: Vec<String> = members.into_iter().map(|(name, json)| format!("{}:{json}", quoted(name))).collect();
    format!("{{{}}}", members.join(","))
}

impl Record {
    /// `values`, and its id.
    pub fn with_id(&self, mut values: Values) -> Values {
        values.extend(self.id.clone().map(|id| (NEW_ID.to_owned(), id)));
        values
    }
}

impl Outlet<'_> {
    /// With the form's own body, if it has one.
    pub fn request(&self, form: &Form, values: &Values) -> Result<Request> {
        if let Some(name) = form.address().find(|name| !values.contains_key(*name)) {
            return Err(Error::data(format!("no value of {{{name}}} was kept with its record")));
        }
        let mut request = Request {
            method: form.method.clone(),
            ..Request::get(self.client.resolve(&fill_url(&form.path, values)?)?)
        };
        for (name, value) in &form.call.params {
            set_param(&mut request.url, name, Some(&fill_text(value, values)?));
        }
        for (name, value) in &form.call.headers {
            let (name, value) =
                header(name, &fill_text(value, values)?).map_err(|error| Error::data(error.message()))?;
            request.headers.insert(name, value);
        }
        request.body = form.call.body.as_ref().map(|body| body.filled(values).map(Payload::json)).transpose()?;
        Ok(request)
    }

    /// What a new record is sent as JSON, with a null for its file.
    pub fn record_body(&self, row: &str, values: &Values) -> Result<String> {
        match &self.route.create.call.body {
            Some(body) => body.filled(values),
            None if self.route.sends_rows() => Ok(row.to_owned()),
            None => Ok("null".to_owned()),
        }
    }

    pub fn sent_values(&self, row: &str) -> Result<Values> {
        let mut values = values_of(row, self.route.sent().chain(self.route.shared()))?;
        values.extend(
            [super::route::FILE]
                .into_iter()
                .filter(|name| self.route.provides(name))
                .map(|name| (name.to_owned(), "null".to_owned())),
        );
        Ok(values)
    }

    fn with_record(&self, mut request: Request, row: &str, values: &Values) -> Result<Request> {
        request.body = Some(match self.route.upload.as_ref().zip(self.files.as_ref()) {
            Some((upload, files)) => self.upload(upload, files, row, values)?,
            None => Payload::json(self.record_body(row, values)?),
        });
        Ok(request)
    }

    /// Makes the records of these rows. There is one, unless the stream has a `batch`.
    pub fn creation(&self, drafts: &[Draft]) -> Result<Request> {
        let all = drafts.iter().map(|draft| self.sent_values(&draft.row)).collect::<Result<Vec<_>>>()?;
        let (first, shared) = drafts.first().zip(all.first()).ok_or_else(|| Error::system("a request has no row"))?;
        let mut request = self.request(&self.route.create, shared)?;
        let Some(batch) = &self.route.batch else { return self.with_record(request, &first.row, shared) };
        let mut records = Vec::new();
        for (index, (draft, values)) in drafts.iter().zip(&all).enumerate() {
            let mut numbered = values.clone();
            numbered.insert(INDEX.to_owned(), index.to_string());
            for (name, value) in &batch.params {
                let pair = [fill_text(name, &numbered)?, fill_text(value, &numbered)?];
                request.url.query_pairs_mut().append_pair(&pair[0], &pair[1]);
            }
            let label = batch.keyed_by.as_ref().map(|label| fill_text(label, values)).transpose()?;
            let body = self.record_body(&draft.row, values)?;
            records.push(label.map_or_else(|| body.clone(), |label| format!("{}:{body}", quoted(&label))));
        }
        let records = if batch.keyed_by.is_some() {
            format!("{{{}}}", records.join(","))
        } else {
            format!("[{}]", records.join(","))
        };
        let mut values = shared.clone();
        values.insert(RECORDS.to_owned(), records.clone());
        request.body = Some(Payload::json(batch.body.as_ref().map_or(Ok(records), |body| body.filled(&values))?));
        Ok(request)
    }

    /// The key under which a batch has the row, if it is an object.
    pub fn label(&self, draft: &Draft) -> Result<Option<String>> {
        let label = self.route.batch.as_ref().and_then(|batch| batch.keyed_by.as_ref());
        label.map(|label| fill_text(label, &values_of(&draft.row, names_in([label]))?)).transpose()
    }

    pub fn change(&self, form: &Form, draft: &Draft, record: &Record) -> Result<Request> {
        let values = record.with_id(self.sent_values(&draft.row)?);
        let request = self.request(form, &values)?;
        if request.body.is_some() || form.method == Method::DELETE {
            Ok(request)
        } else {
            self.with_record(request, &draft.row, &values)
        }
    }
}
