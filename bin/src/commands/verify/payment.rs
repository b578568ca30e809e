//! The ledger's records. Each is a few words, so that a history can be read by eye.

use std::fmt;

use fastrand::Rng;

/// Each partition has these. They are few, so that payments which run side by side meet.
pub(super) const ACCOUNTS: [&str; 12] =
    ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

/// The number of retry topics.
pub(super) const RETRIES: usize = 2;

/// None for an account that is closed, or was never opened.
pub(super) type Balance = Option<i64>;

/// Written as in `sound a pays 5 b`, after the word that makes it unique.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Payment<'a> {
    pub(super) defect: Option<Defect>,
    /// The record's key.
    pub(super) account: &'a str,
    pub(super) action: Action<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Defect {
    /// Each attempt may fail, with a passing failure.
    Flaky,
    /// It fails permanently.
    Invalid,
    /// It succeeds, with output that cannot be written.
    Oversized,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action<'a> {
    Deposit(u16),
    /// To another account, which the order of the record's key does not protect.
    Transfer(u16, &'a str),
    /// Moves everything to another account, and leaves a tombstone.
    Close(&'a str),
    /// Reads all accounts as a range.
    Audit,
}

impl<'a> Payment<'a> {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let (count, cents) = (ACCOUNTS.len(), rng.u16(1..1_000));
        let own = rng.usize(..count);
        let other = ACCOUNTS[(own + rng.usize(1..count)) % count];
        let action = match rng.u8(..20) {
            0 => Action::Audit,
            1..3 => Action::Close(other),
            3..9 => Action::Transfer(cents, other),
            _ => Action::Deposit(cents),
        };
        let defect = match rng.u8(..100) {
            0 => Some(Defect::Oversized),
            1..5 => Some(Defect::Invalid),
            5..20 => Some(Defect::Flaky),
            _ => None,
        };
        Self { defect, account: ACCOUNTS[own], action }
    }

    pub(super) fn parse(value: &'a str) -> Option<Self> {
        let words = Vec::from_iter(value.split(' '));
        let [_, defect, account, ref action @ ..] = words[..] else { return None };
        let defect = match defect {
            "sound" => None,
            "flaky" => Some(Defect::Flaky),
            "invalid" => Some(Defect::Invalid),
            "oversized" => Some(Defect::Oversized),
            _ => return None,
        };
        let action = match *action {
            ["gets", cents] => Action::Deposit(cents.parse().ok()?),
            ["pays", cents, other] => Action::Transfer(cents.parse().ok()?, other),
            ["joins", other] => Action::Close(other),
            ["audits"] => Action::Audit,
            _ => return None,
        };
        Some(Self { defect, account, action })
    }

    /// The accounts that it reads, and whose balances its receipt gives.
    pub(super) fn accounts(&self) -> Vec<&'a str> {
        match self.action {
            Action::Deposit(_) => vec![self.account],
            Action::Transfer(_, other) | Action::Close(other) => vec![self.account, other],
            Action::Audit => ACCOUNTS.to_vec(),
        }
    }

    /// The balances of its [`accounts`](Self::accounts) after it, from those before.
    pub(super) fn apply(&self, before: &[Balance]) -> Vec<Balance> {
        let add = |index: usize, cents| Some(before[index].unwrap_or(0).wrapping_add(cents));
        match self.action {
            Action::Deposit(cents) => vec![add(0, cents.into())],
            Action::Transfer(cents, _) => vec![add(0, -i64::from(cents)), add(1, cents.into())],
            Action::Close(_) => vec![None, add(1, before[0].unwrap_or(0))],
            Action::Audit => before.to_vec(),
        }
    }
}

impl fmt::Display for Payment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let defect = self.defect.map_or("sound".to_owned(), |it| format!("{it:?}").to_lowercase());
        write!(f, "{defect} {} ", self.account)?;
        match self.action {
            Action::Deposit(cents) => write!(f, "gets {cents}"),
            Action::Transfer(cents, other) => write!(f, "pays {cents} {other}"),
            Action::Close(other) => write!(f, "joins {other}"),
            Action::Audit => write!(f, "audits"),
        }
    }
}

/// A payment's whole value, then the balances that it has left, as in `... = [null,12]`.
pub(super) struct Receipt<'a> {
    pub(super) payment: &'a str,
    pub(super) balances: Vec<Balance>,
}

impl<'a> Receipt<'a> {
    pub(super) fn parse(value: &'a str) -> Option<Self> {
        let (payment, balances) = value.split_once(" = ")?;
        Some(Self { payment, balances: serde_json::from_str(balances).ok()? })
    }
}

impl fmt::Display for Receipt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.payment, serde_json::json!(self.balances))
    }
}
