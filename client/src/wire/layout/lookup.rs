//! Finding an API or a layout in the table.

use super::schema::{Api, Layout};
use super::table;

impl Api {
    /// Every API, in the order of their keys.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        table::APIS.iter()
    }

    /// The API with this name, such as `Produce`, in any letter case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::all().find(|api| api.name().eq_ignore_ascii_case(name))
    }

    /// The API with this number on the wire.
    pub fn from_key(key: i16) -> Option<&'static Self> {
        table::APIS.get(table::APIS.binary_search_by_key(&key, Api::key).ok()?)
    }
}

impl Layout {
    /// Every layout: headers, data such as `ConsumerProtocolSubscription` and `EndTxnMarker`,
    /// requests, responses, and the records of the coordinators.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let messages = Api::all().flat_map(|api| [api.request(), api.response()]);
        let records = table::GROUP_RECORDS
            .iter()
            .chain(table::TRANSACTION_RECORDS)
            .chain(table::SHARE_RECORDS);
        table::DATA.iter().chain(messages).chain(records.flat_map(|(_, key, value)| [key, value]))
    }

    /// The layout with this name, such as `FetchResponse` or `OffsetCommitKey`, in any letter case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::all().find(|layout| layout.name().eq_ignore_ascii_case(name))
    }

    /// The layouts of the key and the value of a record in `__consumer_offsets`,
    /// `__transaction_state` or `__share_group_state`.
    ///
    /// The stored key is the record's type in two bytes, then version 0 of
    /// its layout. The stored value is its version in two bytes, then its layout.
    pub fn of_record(topic: &str, record_type: i16) -> Option<(&'static Self, &'static Self)> {
        let records = match topic {
            "__consumer_offsets" => table::GROUP_RECORDS,
            "__transaction_state" => table::TRANSACTION_RECORDS,
            "__share_group_state" => table::SHARE_RECORDS,
            _ => return None,
        };
        records.iter().find(|record| record.0 == record_type).map(|(_, key, value)| (key, value))
    }
}
