//! Serving certificates, each signed by an authority of its own whose key is thrown away.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use evenkeel_model::{Pending, Probe, Time};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use yasna::models::TaggedDerValue;

const LIFETIME: Duration = Duration::from_secs(730 * 24 * 3600);
/// For an API server whose clock is behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);

#[derive(Hash)]
pub struct Mint {
    pub namespace: String,
    pub service: String,
    /// The version of the Secret that is to be replaced.
    pub replacing: String,
}

/// In PEM.
#[derive(PartialEq)]
pub struct Minted {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Mint {
    pub fn run(&self) -> Result<Minted, rcgen::Error> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
        let params = |hosts: Vec<String>, name: String| {
            let mut params = CertificateParams::new(hosts)?;
            (params.not_before, params.not_after) = (now - BACKDATING, now + LIFETIME);
            params.distinguished_name.push(DnType::CommonName, name);
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(Vec::new(), format!("olm-selfsigned-{:x}", now.unix_timestamp_nanos()))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let hosts =
            ["", ".svc", ".svc.cluster.local"].map(|end| format!("{}.{}{end}", self.service, self.namespace));
        let (mut serving, key) = (params(hosts.into(), self.service.clone())?, KeyPair::generate()?);
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = serving.signed_by(&key, &authority)?.pem();
        Ok(Minted { authority: authority.pem(), certificate, key: key.serialize_pem() })
    }
}

impl Probe for Mint {
    type Found = Minted;

    fn fetch(self: Arc<Self>) -> Pending<Minted> {
        Box::pin(async move { self.run().map_err(|error| crate::invalid("InvalidName", error.to_string())) })
    }
}

/// When the first certificate in a PEM file begins and ends.
pub fn validity(pem: &[u8]) -> Option<(Time, Time)> {
    let members = |der: &[u8]| yasna::parse_der(der, |it| it.collect_sequence_of(|it| it.read_der())).ok();
    let signed = members(members(pem::parse(pem).ok()?.contents())?.first()?)?;
    // After the version, the serial number, the algorithm and the issuer.
    let times =
        yasna::parse_der(signed.get(4)?, |it| it.collect_sequence_of(|it| it.read_tagged_der())).ok()?;
    Some((time(times.first()?)?, time(times.get(1)?)?))
}

fn time(element: &TaggedDerValue) -> Option<Time> {
    let text = str::from_utf8(element.value()).ok()?;
    let century = match element.tag() == yasna::tags::TAG_UTCTIME {
        true if text < "50" => "20",
        true => "19",
        false => "",
    };
    let (date, clock) = text.split_at_checked(8 - century.len())?;
    format!("{century}{date}T{clock}").parse::<jiff::Timestamp>().ok().map(Time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_lasts_two_years() {
        let minted =
            Mint { namespace: "n".into(), service: "s".into(), replacing: String::new() }.run().unwrap();
        for pem in [minted.authority, minted.certificate] {
            let (start, end) = validity(pem.as_bytes()).unwrap();
            assert_eq!(end.since(start), LIFETIME + BACKDATING);
            assert!(start < Time(jiff::Timestamp::now()));
        }
        assert_eq!(validity(minted.key.as_bytes()), None);
    }
}
