//! kube's requests, each under our name and with a deadline.

use std::time::Duration;

use kube::api::{DeleteParams, EvictParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::request::Error;
use serde_json::Value;

use super::{MANAGER, READ_DEADLINE};

type Built = Result<http::Request<Vec<u8>>, Error>;

pub struct Request {
    pub(super) http: Built,
    pub(super) deadline: Duration,
}

impl From<Built> for Request {
    fn from(http: Built) -> Self {
        Self { http, deadline: READ_DEADLINE }
    }
}

impl Request {
    /// The server is told too, so that a write we have stopped waiting for does not land long after.
    pub fn within(self, deadline: Duration) -> Self {
        let http = self.http.and_then(|mut request| {
            let joint = if request.uri().query().is_some() { '&' } else { '?' };
            let uri = format!("{}{joint}timeout={}ms", request.uri(), deadline.as_millis());
            *request.uri_mut() = uri.parse().map_err(|error| Error::BuildRequest(http::Error::from(error)))?;
            Ok(request)
        });
        Self { http, deadline }
    }
}

/// How much of each object the server should send.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Whole,
    Metadata,
}

/// The objects of one resource, in one namespace or in all.
pub struct Collection(pub kube::core::Request);

impl Collection {
    pub fn object(self, name: &str) -> Address {
        Address { collection: self.0, name: name.to_owned() }
    }

    pub fn list(&self, which: &ListParams, shape: Shape) -> Request {
        match shape {
            Shape::Whole => self.0.list(which).into(),
            Shape::Metadata => self.0.list_metadata(which).into(),
        }
    }

    pub fn create(&self, object: &Value) -> Request {
        let ours = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        self.0.create(&ours, object.to_string().into()).into()
    }
}

/// Where one object is.
pub struct Address {
    collection: kube::core::Request,
    name: String,
}

impl Address {
    pub fn get(&self, shape: Shape) -> Request {
        match shape {
            Shape::Whole => self.collection.get(&self.name, &GetParams::default()).into(),
            Shape::Metadata => self.collection.get_metadata(&self.name, &GetParams::default()).into(),
        }
    }

    pub fn merge(&self, patch: &Value, reply: Shape) -> Request {
        match reply {
            Shape::Whole => self.collection.patch(&self.name, &ours(), &Patch::Merge(patch)).into(),
            Shape::Metadata => self.collection.patch_metadata(&self.name, &ours(), &Patch::Merge(patch)).into(),
        }
    }

    /// Applies as a manager of its own for each `part`, so that one part does not take another's fields away.
    pub fn force(&self, object: &Value, part: &str) -> Request {
        let manager = PatchParams::apply(&format!("{MANAGER}-{part}")).force();
        self.collection.patch_metadata(&self.name, &manager, &Patch::Apply(object)).into()
    }

    pub fn get_scale(&self) -> Request {
        self.collection.get_subresource("scale", &self.name).into()
    }

    pub fn merge_scale(&self, patch: &Value) -> Request {
        self.collection.patch_subresource("scale", &self.name, &ours(), &Patch::Merge(patch)).into()
    }

    pub fn force_scale(&self, scale: &Value) -> Request {
        self.collection.patch_subresource("scale", &self.name, &ours().force(), &Patch::Apply(scale)).into()
    }

    pub fn merge_status(&self, patch: &Value) -> Request {
        self.collection.patch_subresource("status", &self.name, &ours(), &Patch::Merge(patch)).into()
    }

    pub fn delete(&self, options: &DeleteParams) -> Request {
        self.collection.delete(&self.name, options).into()
    }

    /// A webhook learns of a dry run from the query, and the deletion from the options, so both say it.
    pub fn evict(&self, options: &DeleteParams) -> Request {
        let post_options = PostParams { dry_run: options.dry_run, field_manager: Some(MANAGER.to_owned()) };
        self.collection.evict(&self.name, &EvictParams { delete_options: Some(options.clone()), post_options }).into()
    }
}

fn ours() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}
