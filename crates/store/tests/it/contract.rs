//! What every store must do. This is compiled once for each engine, with that engine's `Site`.

#[path = "contract/admission.rs"]
mod admission;
#[path = "contract/copies.rs"]
mod copies;
#[path = "contract/damage.rs"]
mod damage;
#[path = "contract/leases.rs"]
mod leases;
#[path = "contract/lists.rs"]
mod lists;
#[path = "contract/log.rs"]
mod log;
#[path = "contract/records.rs"]
mod records;
#[path = "contract/tenants.rs"]
mod tenants;

use super::Site;
