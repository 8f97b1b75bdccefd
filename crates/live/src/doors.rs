//! What a user opens to the sandboxes in their directory, besides hosts: variables, directories, ports and mirrors.

mod mirrors;
mod published;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::SocketAddrV4,
    path::Path,
    sync::Mutex,
};

use reinsman_egress::AllowedHost;
use reinsman_harness::OpenDoors;
use reinsman_protocol::{Fault, Place, Session, SessionId};
use reinsman_sandbox::{Backend, Hand, Mount, Spec};

pub use self::{
    mirrors::Mirrors,
    published::{Port, Published},
};
use crate::{Live, Owner, lock};

#[derive(Default)]
pub struct Doors {
    pub variables: BTreeMap<String, String>,
    pub directories: Vec<AddedDirectory>,
    pub published: Published,
    pub mirrors: Mirrors,
    /// The sessions whose homes have been given the mirrors' files, which their agents may then change.
    with_mirrors: Mutex<HashSet<SessionId>>,
}

pub struct AddedDirectory {
    /// Absolute, and without links.
    pub path: String,
    pub is_writable: bool,
}

impl AddedDirectory {
    /// Only where undo covers it. Nothing that is done in a throw-away copy may last.
    fn is_writable_for(&self, session: &Session) -> bool {
        let is_covered =
            session.agent.writable_directories.iter().any(|dir| Path::new(&self.path).starts_with(dir));
        self.is_writable && is_covered && matches!(session.place, Place::Directory(_))
    }
}

impl Owner {
    pub(crate) fn hosts(&self) -> impl Iterator<Item = AllowedHost> {
        self.allowed_hosts.iter().flat_map(|host| host.parse())
    }
}

impl Live {
    /// For a sandbox in which an agent's work runs.
    pub(crate) fn open_doors(&self, session: &Session, spec: &mut Spec) -> Result<(), Fault> {
        let (Place::Directory(_) | Place::DirectoryCopy(_)) = session.place else { return Ok(()) };
        let Doors { variables, directories, published, mirrors, with_mirrors } = &self.owner.doors;
        spec.env.extend(
            mirrors.variables.iter().chain(variables).map(|(name, value)| (name.clone(), value.clone())),
        );
        for directory in directories {
            let (path, writable) = (Path::new(&directory.path), directory.is_writable_for(session));
            spec.mounts.push(Mount { host: path.into(), inside: path.into(), writable });
        }
        spec.keeps_caches = true;
        if matches!(session.place, Place::Directory(_)) {
            published.lead_to(spec.session);
        }
        // With no sandbox, the home and the loopback are the user's own.
        if self.services.sandboxes.backend() == Backend::None {
            return Ok(());
        }
        self.open_hosts(spec);
        let home = self.services.sandboxes.session_dir(spec.session).join("home");
        if lock(with_mirrors).insert(spec.session) || !home.exists() {
            let failed = |error| Fault::sandbox(format_args!("your package mirrors were not set: {error}"));
            mirrors.write_files(&home).map_err(failed)?;
        }
        Ok(())
    }

    /// A local MCP server gets the mirrors and the services on loopback, but none of the agent's files or caches.
    pub(crate) fn open_doors_to_server(&self, spec: &mut Spec, home: &Path) -> std::io::Result<()> {
        let mirrors = &self.owner.doors.mirrors;
        spec.env.extend(mirrors.variables.clone());
        self.open_hosts(spec);
        mirrors.write_files(home)
    }

    fn open_hosts(&self, spec: &mut Spec) {
        let published = &self.owner.doors.published;
        let ports = self
            .owner
            .hosts()
            .filter_map(|host| Some(SocketAddrV4::new(host.loopback_address()?, host.port?)));
        let ports = ports.filter(|address| !published.both_ends().contains(&address.port()));
        spec.forwarded = Vec::from_iter(BTreeSet::from_iter(ports));
    }

    /// Fails, with a notice for the user, if a host is allowed that not every client can reach from this sandbox.
    pub(crate) async fn check_doors(&self, session: &Session, hand: &Hand) -> Result<(), Fault> {
        let needs_interception = |entry: &&String| {
            let Ok(host) = entry.parse::<AllowedHost>() else { return false };
            match host.loopback_address() {
                Some(_) => host.port.is_none(),
                None => {
                    !matches!(host.port, None | Some(80 | 443))
                        && !self.owner.doors.mirrors.hosts.contains(*entry)
                }
            }
        };
        let is_sandboxed = self.services.sandboxes.backend() != Backend::None;
        let applies = is_sandboxed && hand.is_new() && matches!(session.place, Place::Directory(_));
        let Some(host) = self.owner.allowed_hosts.iter().filter(|_| applies).find(needs_interception) else {
            return Ok(());
        };
        hand.check_interception().await.map_err(|why| {
            Fault::sandbox(format_args!(
                "only clients that use the proxy can reach {host}, since other connections cannot be carried out of \
                 the sandbox ({why}). Every client reaches a host that is allowed as localhost:PORT"
            ))
        })
    }

    pub(crate) fn doors_of(&self, session: &Session) -> OpenDoors {
        let Doors { variables, directories, published, .. } = &self.owner.doors;
        let ports = published.ports().iter().filter(|_| matches!(session.place, Place::Directory(_)));
        OpenDoors {
            variables: variables.keys().cloned().collect(),
            directories: directories
                .iter()
                .map(|it| (it.path.clone(), it.is_writable_for(session)))
                .collect(),
            ports: ports.map(|port| (port.inside, port.outside)).collect(),
        }
    }
}
