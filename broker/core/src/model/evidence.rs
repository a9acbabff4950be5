//! Deciding where a page comes from, given what the daemon has found.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use super::host::{Process, is_program};
use super::{Doubt, Project, Served, Server};

/// Programs whose port leads somewhere else, so their own folder says nothing about the page.
const FORWARDERS: &[&str] = &[
    "autossh",
    "code",
    "codium",
    "com.docker",
    "cursor",
    "docker",
    "dockerd",
    "gvproxy",
    "haproxy",
    "idea",
    "kubectl",
    "limactl",
    "nc",
    "ncat",
    "orbstack",
    "pasta",
    "podman",
    "rootlesskit",
    "rootlessport",
    "slirp4netns",
    "socat",
    "ssh",
    "sshd",
    "traefik",
    "vpnkit",
    "windsurf",
    "wslrelay",
    "zed",
];
/// An editor's remote end runs as a plain `node` from one of these folders.
const EDITOR_FOLDERS: &[&str] = &[".vscode-server", ".cursor-server", ".windsurf-server"];
/// Proxies that run as a plain `node`, by the end of their script's path.
const PROXY_SCRIPTS: &[&str] = &["portless", "portless/dist/cli.js"];

/// The addresses that `localhost` stands for.
pub const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// What is known of a page as it connects. Times are in Unix milliseconds.
#[derive(Default)]
pub struct Evidence {
    /// What listens on its port, if it is on loopback.
    pub listeners: Option<Vec<Listener>>,
    /// Its host, if that is an address and no name.
    pub address: Option<IpAddr>,
    /// The folder that it states.
    pub stated: Option<Server>,
    /// A running server of this user's has noted in that folder that it serves the page's host.
    pub is_proven: bool,
    /// Its origin is allowed by name.
    pub is_named: bool,
    /// When it was loaded, if it says.
    pub loaded: Option<u64>,
}

/// A listening socket, and one process that has it.
pub struct Listener {
    pub address: IpAddr,
    pub holder: Holder,
    /// When the process started, if it can be seen.
    pub started: Option<u64>,
}

/// What a listening process is.
pub enum Holder {
    /// This user's, going by its working directory.
    DevServer(Server),
    /// This user's, in a folder that has been removed.
    FolderGone,
    /// This user's, in no project, as a desktop's own services are.
    Service,
    /// A forwarder of this user's, or the system's. Its folder says nothing of the page.
    Forwarder,
    OtherUser,
}

impl Evidence {
    pub fn served(&self) -> Served {
        let answering = self.answering();
        let holders = Vec::from_iter(answering.iter().map(|listener| &listener.holder));
        let of_port = self.of_port(&holders);
        let Some(stated) = &self.stated else {
            let is_newer = |listener: &&Listener| {
                listener
                    .started
                    .is_some_and(|time| self.was_loaded_before(time))
            };
            let is_too_new = !answering.is_empty() && answering.iter().all(is_newer);
            return match of_port {
                Served::From(_) | Served::Elsewhere if is_too_new => {
                    Served::Doubt(Doubt::ServerIsNewer)
                }
                served => served,
            };
        };
        if stated
            .project
            .created
            .is_some_and(|time| self.was_loaded_before(time))
        {
            return Served::Doubt(Doubt::FolderGone);
        }
        let confirmed = |server: &Server| {
            Served::From(Server {
                stated: stated.stated.clone(),
                is_confirmed: true,
                ..server.clone()
            })
        };
        let is_shared = holders
            .iter()
            .any(|holder| matches!(holder, Holder::OtherUser));
        let is_proven = self.is_proven
            && !is_shared
            && !holders.is_empty()
            && of_port != Served::Doubt(Doubt::SeveralServers);
        let may_serve_it = |holder: &&Holder| matches!(holder, Holder::DevServer(server) if may_serve(&server.project, &stated.project));
        match of_port {
            // Without git, a folder above the server's would reach more sessions than the server does.
            Served::From(server) if server.project.owns(&stated.project) && !is_proven => {
                confirmed(&server)
            }
            _ if is_proven || !holders.is_empty() && holders.iter().all(may_serve_it) => {
                confirmed(stated)
            }
            Served::Doubt(Doubt::FolderGone) => of_port,
            _ if self.is_named => Served::From(stated.clone()),
            Served::Elsewhere => Served::From(stated.clone()),
            Served::From(_) => Served::Doubt(Doubt::OtherRepository),
            Served::Doubt(_) => of_port,
        }
    }

    fn was_loaded_before(&self, time: u64) -> bool {
        self.loaded.is_some_and(|loaded| loaded < time)
    }

    /// Those that may have answered the browser. For each address that it may have used, a socket
    /// that is bound to that address takes the connections from one that is bound to all.
    fn answering(&self) -> Vec<&Listener> {
        let used = self
            .address
            .as_ref()
            .map_or(&LOOPBACK[..], std::slice::from_ref);
        let all = || self.listeners.iter().flatten();
        let is_bound = |to: &IpAddr| all().any(|listener| listener.address == *to);
        let may_answer = |Listener {
                              address, holder, ..
                          }: &&Listener| {
            // An IPv6 socket may take IPv4 too.
            let takes = |to: &IpAddr| !is_bound(to) && (address.is_ipv6() || to.is_ipv4());
            // A service such as macOS's AirPlay has the port on every address, and serves no page.
            let gives_way = matches!(holder, Holder::Service) && used.iter().any(is_bound);
            used.contains(address)
                || address.is_unspecified() && used.iter().any(takes) && !gives_way
        };
        all().filter(may_answer).collect()
    }

    /// What the port alone says.
    fn of_port(&self, holders: &[&Holder]) -> Served {
        let mut answers = holders.iter().map(|holder| match holder {
            Holder::DevServer(server) => Served::From(server.clone()),
            Holder::FolderGone => Served::Doubt(Doubt::FolderGone),
            Holder::Service | Holder::Forwarder | Holder::OtherUser => Served::Elsewhere,
        });
        let agree = |one: &Served, other: &Served| match (one.server(), other.server()) {
            (Some(one), Some(other)) => one.project.is_same(&other.project),
            _ => one == other,
        };
        match answers.next() {
            None if self.listeners.is_none() => Served::Elsewhere,
            None => Served::Doubt(Doubt::ServerDown),
            Some(first) if answers.all(|other| agree(&first, &other)) => first,
            Some(_) => Served::Doubt(Doubt::SeveralServers),
        }
    }
}

/// Whether a page of a server in `own` is believed that it comes from `stated`. A clone does not
/// count, as any folder can name any remote.
fn may_serve(own: &Project, stated: &Project) -> bool {
    own.repository.is_some() && own.repository == stated.repository
}

/// The one address of `localhost` to connect to, if the other leads only to a service such as AirPlay.
pub fn address_past_service(listeners: &[Listener]) -> Option<IpAddr> {
    let is_service = |listener: &&Listener| matches!(listener.holder, Holder::Service);
    let (services, others): (Vec<_>, Vec<_>) = listeners.iter().partition(is_service);
    let is_served = |to: &IpAddr| others.iter().any(|listener| listener.address == *to);
    let served = LOOPBACK.into_iter().find(is_served);
    served.filter(|_| !services.is_empty())
}

/// Whether it is a part of macOS's desktop, or a sandboxed app, whose folder is its container.
/// Looking for a project in there would have macOS ask the person about other apps' data.
pub fn is_service(process: &Process, folder: &str) -> bool {
    process.exe.starts_with("/System/Library/CoreServices/")
        || folder.contains("/Library/Containers/") && folder.ends_with("/Data")
}

/// Whether its port leads somewhere else.
pub fn is_forwarder(process: &Process) -> bool {
    let file = process.exe.rsplit(['/', '\\']).next().unwrap_or_default();
    let is_named = |name: &str| {
        let name = name.to_lowercase();
        FORWARDERS.iter().any(|known| is_program(&name, known))
    };
    let script = process.script();
    let runs = |end: &&str| script.is_some_and(|script| Path::new(script).ends_with(end));
    is_named(&process.name)
        || is_named(file)
        || EDITOR_FOLDERS
            .iter()
            .any(|folder| process.exe.contains(folder))
        || PROXY_SCRIPTS.iter().any(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(root: &str) -> Server {
        let project = Project {
            root: root.into(),
            ..Project::default()
        };
        Server::new(project, Path::new(root), None)
    }

    fn dev(root: &str) -> Holder {
        let server = Server {
            stated: None,
            ..server(root)
        };
        Holder::DevServer(server)
    }

    fn on_port<const N: usize>(listeners: [(&str, Holder); N]) -> Evidence {
        let listener = |(address, holder): (&str, _)| Listener {
            address: address.parse().unwrap(),
            started: None,
            holder,
        };
        Evidence {
            listeners: Some(listeners.map(listener).into()),
            ..Evidence::default()
        }
    }

    /// The root of its project, if `--dev-servers` admits it.
    fn root(evidence: &Evidence) -> Option<String> {
        let server = evidence.served().server().cloned();
        Some(server.filter(Server::is_dev_server)?.project.root)
    }

    #[test]
    fn only_the_listeners_that_a_browser_can_have_reached_count() {
        for (address, other, is_clear) in [
            ("0.0.0.0", dev("/b"), true),
            ("192.168.1.2", dev("/b"), true),
            ("::", Holder::Service, true),
            ("::1", dev("/a"), true),
            ("::", dev("/b"), false),
            ("::", Holder::OtherUser, false),
            ("::", Holder::Forwarder, false),
            ("::1", Holder::Service, false),
        ] {
            let mut evidence = on_port([("127.0.0.1", dev("/a")), (address, other)]);
            assert_eq!(
                root(&evidence).as_deref(),
                is_clear.then_some("/a"),
                "{address}"
            );
            evidence.address = Some(Ipv4Addr::LOCALHOST.into());
            assert_eq!(root(&evidence).as_deref(), Some("/a"));
        }
    }

    #[test]
    fn localhost_leads_to_a_dev_server_that_shares_its_port_with_airplay() {
        let way = |evidence: Evidence| address_past_service(&evidence.listeners.unwrap());
        for address in ["127.0.0.1", "::1"] {
            let (four, six) = (("0.0.0.0", Holder::Service), ("::", Holder::Service));
            let found = way(on_port([four, six, (address, dev("/a"))]));
            assert_eq!(found, address.parse().ok());
        }
        assert_eq!(way(on_port([("::", Holder::Service)])), None);
        assert_eq!(way(on_port([("::1", dev("/a"))])), None);
    }

    #[test]
    fn a_macs_desktop_and_sandboxed_apps_are_services_in_any_folder() {
        for (exe, folder, expected) in [
            (
                "/System/Library/CoreServices/ControlCenter.app/C",
                "/a",
                true,
            ),
            (
                "/Applications/A.app/A",
                "/Users/u/Library/Containers/a/Data",
                true,
            ),
            (
                "/System/Library/Frameworks/Ruby.framework/ruby",
                "/a/Data",
                false,
            ),
        ] {
            let process = Process {
                exe: exe.into(),
                ..Process::default()
            };
            assert_eq!(is_service(&process, folder), expected, "{exe}");
        }
    }

    #[test]
    fn a_proof_counts_only_on_loopback_and_on_no_other_users_port() {
        for (evidence, counts) in [
            (on_port([("::", Holder::Forwarder)]), true),
            (on_port([("::", dev("/b"))]), true),
            (on_port([("::", Holder::OtherUser)]), false),
            (Evidence::default(), false),
        ] {
            let evidence = Evidence {
                stated: Some(server("/a")),
                is_proven: true,
                ..evidence
            };
            assert_eq!(root(&evidence).as_deref(), counts.then_some("/a"));
        }
    }

    #[test]
    fn a_page_gains_nothing_by_stating_a_plain_folder_above_its_server() {
        let stated = Some(server("/code"));
        let evidence = Evidence {
            stated,
            ..on_port([("::1", dev("/code/a"))])
        };
        assert_eq!(root(&evidence).as_deref(), Some("/code/a"));
    }

    #[test]
    fn forwarders_are_known_by_their_program_folder_or_script() {
        for (exe, script, expected) in [
            ("/bin/codegen", "", false),
            ("/usr/bin/node", "/portless/node_modules/.bin/vite", false),
            ("/usr/bin/node", "/a/node_modules/.bin/portless", true),
            ("/usr/bin/node", "/lib/portless/dist/cli.js", true),
            ("/usr/bin/ssh", "", true),
            ("/usr/bin/docker-proxy", "", true),
            (r"C:\bin\kubectl.exe", "", true),
            ("/Applications/V.app/MacOS/Code Helper (Plugin)", "", true),
            ("/home/u/.vscode-server/bin/1/node", "", true),
        ] {
            let process = Process {
                exe: exe.into(),
                args: vec![exe.into(), script.into()],
                ..Process::default()
            };
            assert_eq!(is_forwarder(&process), expected, "{exe} {script}");
        }
    }
}
