//! Every format, through the public interface.

mod column;
mod damage;
mod graph;
mod limits;
mod market;
mod numpy;
mod output;
mod public_data;
mod support;
