//! Records that wait before they go to a producer.

use super::{Destination, Headers, Record};
use crate::primitive::{put_nullable_bytes, put_varint, take_nullable_bytes, take_varint};

/// Copies of records, packed into one allocation. Each is its topic, key, value and headers, and then
/// three optional numbers.
#[derive(Default)]
pub(crate) struct RecordList(Vec<u8>);

impl RecordList {
    pub(crate) fn of(record: Record<'_>) -> Self {
        let mut list = Self::default();
        list.push(record);
        list
    }

    pub(crate) fn push(&mut self, record: Record<'_>) {
        let mut headers = Vec::new();
        record.get_headers().for_each(|header| header.put(&mut headers));
        let topic = Some(record.get_topic().as_bytes());
        let fields = [topic, record.get_key(), record.get_value(), Some(&headers)];
        self.0.reserve(fields.iter().flatten().map(|field| field.len()).sum::<usize>() + 24);
        fields.into_iter().for_each(|field| put_nullable_bytes(&mut self.0, field));
        let hint = record.topic.index_hint.map(|index| index as i64);
        for number in [hint, record.partition.map(i64::from), record.timestamp] {
            self.0.push(number.is_some().into());
            number.into_iter().for_each(|number| put_varint(&mut self.0, number));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let mut field = || take_nullable_bytes(&mut rest);
            let (topic, key, value, headers) = (field()??, field()?, field()?, field()??);
            let mut number = || {
                take_varint(&mut rest).filter(|is| *is != 0).and_then(|_| take_varint(&mut rest))
            };
            let index_hint = number().map(|index| index as usize);
            let topic = Destination { name: str::from_utf8(topic).ok()?.into(), index_hint };
            let record = Record::to(topic).key(key).value(value).headers(Headers::encoded(headers));
            let record = record.already_traced();
            Some(Record { partition: number().map(|it| it as i32), timestamp: number(), ..record })
        })
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn memory(&self) -> usize {
        self.0.capacity()
    }
}

impl std::fmt::Debug for RecordList {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_out_as_they_went_in() {
        let full =
            Record::to("a").key("").value([7; 300]).header("h", None::<&str>).header("", "v");
        let records =
            [full.partition(-3).timestamp(i64::MIN), Record::to(""), Record::to("b").partition(0)];
        let mut list = RecordList::default();
        records.iter().for_each(|record| list.push(record.clone()));
        let parts = |it: Record<'_>| {
            let (headers, place) =
                (Vec::from_iter(it.get_headers()), (it.get_topic(), it.partition));
            format!("{:?}", (place, it.timestamp, it.get_key(), it.get_value(), headers))
        };
        assert_eq!(Vec::from_iter(list.iter().map(parts)), records.map(parts));
    }
}
