//! Reads remarks the plain way, with a general YAML parser.

use saphyr_parser::{Event, Parser};
use toyprof::remarks::{Arg, Change, Kind, Location, Remark};

enum Value {
    Text(String),
    List(Vec<Value>),
    Map(Option<String>, Vec<(String, Value)>),
}

/// None unless `text` is YAML, and all of it remarks.
pub fn read_remarks(text: &str) -> Option<Vec<Remark<'static>>> {
    let events: Vec<_> = Parser::new_from_str(text)
        .map_while(Result::ok)
        .map(|(event, _)| event)
        .collect();
    if events.last() != Some(&Event::StreamEnd) {
        return None;
    }
    let mut events = events.into_iter();
    let mut remarks = Vec::new();
    while let Some(event) = events.next() {
        if matches!(event, Event::DocumentStart(_)) {
            remarks.push(convert_remark(&parse_value(&mut events)?)?);
        }
    }
    Some(remarks)
}

/// None at the end of a list or a map.
fn parse_value<'a>(events: &mut dyn Iterator<Item = Event<'a>>) -> Option<Value> {
    Some(match events.next()? {
        Event::Scalar(text, ..) => Value::Text(text.into_owned()),
        Event::SequenceStart(..) => {
            Value::List(std::iter::from_fn(|| parse_value(events)).collect())
        }
        Event::MappingStart(_, tag) => {
            let entries =
                std::iter::from_fn(|| Some((parse_value(events)?.text()?, parse_value(events)?)));
            Value::Map(tag.map(|tag| tag.suffix.clone()), entries.collect())
        }
        _ => return None,
    })
}

impl Value {
    fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            _ => None,
        }
    }

    fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(_, entries) = self else {
            return None;
        };
        entries
            .iter()
            .find(|entry| entry.0 == key)
            .map(|entry| &entry.1)
    }

    fn get_number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.text()?.parse().ok()
    }

    fn location(&self) -> Option<Location<'static>> {
        let place = self.get("DebugLoc")?;
        Some(Location::new(
            place.get("File")?.text()?,
            place.get_number("Line")?,
            place.get_number("Column")?,
        ))
    }
}

fn convert_remark(map: &Value) -> Option<Remark<'static>> {
    let Value::Map(Some(tag), _) = map else {
        return None;
    };
    let arg = |item: &Value| {
        let Value::Map(_, entries) = item else {
            return None;
        };
        let (key, value) = entries.iter().find(|entry| entry.0 != "DebugLoc")?;
        Some(Arg {
            location: item.location(),
            ..Arg::new(key.clone(), value.text()?)
        })
    };
    let added = map.get("Added").and_then(Value::text);
    Some(Remark {
        kind: Kind::ALL.into_iter().find(|kind| kind.tag() == tag)?,
        pass: map.get("Pass")?.text()?.into(),
        name: map.get("Name")?.text()?.into(),
        location: map.location(),
        function: map.get("Function")?.text()?.into(),
        hotness: map.get_number("Hotness"),
        args: match map.get("Args") {
            Some(Value::List(items)) => items.iter().map(arg).collect::<Option<_>>()?,
            _ => Vec::new(),
        },
        change: added.map(|added| {
            if added == "true" {
                Change::Added
            } else {
                Change::Removed
            }
        }),
    })
}
