//! Tests that drive the binary, with real sandboxes, real git and a scripted model on loopback.

// Lets the helpers, like the tests themselves, unwrap.
#![cfg(test)]

mod agent_loop;
mod agents;
mod apply;
mod bad_input;
mod batch;
mod bills;
mod checkouts;
mod code;
mod coder;
mod config;
mod contract;
mod crashes;
mod demo;
mod direct;
mod editor;
mod eval;
mod evidence;
mod export;
mod first_request;
mod in_place;
mod inputs;
mod installing;
mod issues;
mod mcp;
mod mcp_server;
mod models;
mod output;
mod outside_selector;
mod papers;
mod patches;
mod projects;
mod providers;
mod pull_requests;
mod real_servers;
mod refine;
mod report;
mod retry;
mod review;
mod runaways;
mod secrets;
mod select;
mod select_sources;
mod selectors;
mod shell;
mod store;
mod strategies;
mod support;
mod tree_search;
mod uncommitted;
mod undo;
mod upkeep;
