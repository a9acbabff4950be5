//! Web origins, in the one form that a browser sends.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::text::label;

const MAX_LENGTH: usize = 300;

/// A scheme, a host and perhaps a port. Parsing takes an address as people paste it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(String);

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its port, if it is on this computer.
    pub fn loopback_port(&self) -> Option<u16> {
        let url = Url::parse(&self.0).ok()?;
        let is_loopback = match url.host()? {
            Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        url.port_or_known_default().filter(|_| is_loopback)
    }

    /// Its host, if that is an address and no name.
    pub fn address(&self) -> Option<std::net::IpAddr> {
        match Url::parse(&self.0).ok()?.host()? {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// The host, with its port.
    pub fn host(&self) -> &str {
        self.0.split_once("://").map_or(&self.0, |(_, host)| host)
    }
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        canonical(given).map(Self)
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        given.parse()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn canonical(given: &str) -> Result<String, String> {
    let given = given.trim();
    let refuse = |reason: &str| Err(format!("{:?} is not an origin: {reason}", label(given, 80)));
    if given.eq_ignore_ascii_case("null") || given.to_ascii_lowercase().starts_with("file:") {
        return refuse(
            "every local file and sandboxed page shares it, so serve the page over http",
        );
    }
    let url = match Url::parse(given) {
        _ if given == "*" => return refuse("it would let in every site, so name each one"),
        _ if !given.contains("://") => {
            return refuse("it needs a scheme, such as https:// or http://");
        }
        Ok(url) => url,
        Err(error) => return refuse(&error.to_string()),
    };
    let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
    // Origins end up in commands that people copy, so nothing that a shell would act on may pass.
    if host.is_empty()
        || !host
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b))
    {
        return refuse("it needs one host name, without wildcards");
    }
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    match format!("{}://{host}{port}", url.scheme()) {
        origin if origin.len() > MAX_LENGTH => refuse("it is too long"),
        origin => Ok(origin),
    }
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn an_origin_is_taken_as_people_paste_it() {
        for (given, origin) in [
            (
                "  HTTPS://Example.COM:443/a/b?c=*#d \r\n",
                "https://example.com",
            ),
            ("http://localhost:3000/", "http://localhost:3000"),
            ("http://[::1]:80", "http://[::1]"),
            ("https://bücher.example", "https://xn--bcher-kva.example"),
            ("chrome-extension://ABC/page.html", "chrome-extension://abc"),
        ] {
            assert_eq!(canonical(given).as_deref(), Ok(origin));
        }
    }

    #[test]
    fn what_is_not_one_origin_is_refused_with_the_reason() {
        for (given, reason) in [
            ("localhost:3000", "needs a scheme"),
            ("*", "every site"),
            ("https://*.example.com", "wildcards"),
            ("http://a$(id).example", "one host name"),
            ("NULL", "sandboxed"),
            ("file:///page.html", "local file"),
            ("http://localhost:99999", "port"),
        ] {
            assert!(canonical(given).unwrap_err().contains(reason), "{given}");
        }
    }
}
