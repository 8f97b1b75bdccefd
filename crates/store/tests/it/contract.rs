mod leases;
mod lists;
mod log;
mod records;
