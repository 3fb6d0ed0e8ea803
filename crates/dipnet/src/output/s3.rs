//! A bucket as the place where finished files live.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use foldhash::HashMap;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Location;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use parking_lot::Mutex;

use super::digest::Digest;
use super::folder::{STATE, Store};
use crate::Error;
use crate::net::Threads;

/// Files looked at or uploaded at once.
const AT_ONCE: usize = 16;
/// A larger file goes up in parts of this size, or in as large ones as keep them to S3's 10,000.
const PART: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
const LONGEST_KEY: usize = 1024;

pub(crate) struct Bucket {
    client: AmazonS3,
    /// Sends `If-None-Match: *`, which object_store has no other way to put on the end of a multipart upload.
    cautious: AmazonS3,
    /// Empty, or ending in `/`.
    prefix: String,
    /// Lengths looked up ahead, each good for one use.
    foreseen: Mutex<HashMap<String, Option<u64>>>,
    /// Large files take turns, which bounds the memory of their parts.
    large_upload: Mutex<()>,
    threads: Threads,
}

impl Bucket {
    /// Opens `BUCKET/PREFIX` with what the `AWS_*` variables say, and makes sure that it can be listed.
    pub fn open(address: &str) -> Result<Self, Error> {
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        if bucket.is_empty() || !bucket.chars().all(is_name) || Location::parse(prefix).is_err() {
            return Err(Error::Usage("-o needs the form s3://BUCKET/PREFIX, with no empty, `.` or `..` folder".into()));
        }
        let builder = configure(AmazonS3Builder::from_env().with_bucket_name(bucket))?;
        let build = |builder: AmazonS3Builder| {
            builder.build().map_err(|cause| Error::Usage(format!("the AWS_* variables are wrong: {cause}")))
        };
        crate::http::choose_crypto();
        let impatient = build(builder.clone().with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() }))?;
        let only_new = [(http::header::IF_NONE_MATCH, http::HeaderValue::from_static("*"))].into_iter().collect();
        let cautious = builder.clone().with_client_options(client_options(&builder).with_default_headers(only_new));
        let opened = Self {
            cautious: build(cautious)?,
            client: build(builder)?,
            prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") },
            foreseen: Mutex::default(),
            large_upload: Mutex::default(),
            threads: Threads::new(2)?,
        };
        let listed = opened
            .locate(STATE)
            .and_then(|state| opened.wait(async move { impatient.list_with_delimiter(Some(&state)).await }));
        listed.map(|_| opened).map_err(|cause| {
            Error::Halted(format!(
                "cannot list s3://{address}: {cause}. The bucket must exist; check AWS_ENDPOINT_URL, AWS_REGION and the keys"
            ))
        })
    }

    fn locate(&self, path: &str) -> io::Result<Location> {
        let key = format!("{}{path}", self.prefix);
        if key.len() > LONGEST_KEY {
            return Err(io::Error::new(ErrorKind::InvalidFilename, "an S3 key has at most 1,024 bytes"));
        }
        Location::parse(key).map_err(|cause| io::Error::new(ErrorKind::InvalidFilename, cause))
    }

    /// Unlike `block_on`, this may be called from asynchronous code, as opening a job is.
    fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (done, result) = mpsc::sync_channel(1);
        self.threads.handle().spawn(async move { drop(done.send(work.await)) });
        result.recv().map_err(io::Error::other)?.map_err(|cause| match cause {
            object_store::Error::NotFound { .. } => io::Error::new(ErrorKind::NotFound, cause),
            object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. } => {
                io::Error::new(ErrorKind::AlreadyExists, cause)
            }
            cause => io::Error::other(cause),
        })
    }

    fn upload(&self, mut file: File, location: Location, replace: bool) -> io::Result<()> {
        let (client, len) = (self.client.clone(), file.metadata()?.len());
        let size = PART.max(len.div_ceil(10_000));
        let mut read_part = move || {
            let mut bytes = Vec::with_capacity(size.min(len) as usize);
            file.by_ref().take(size).read_to_end(&mut bytes).map(|_| bytes)
        };
        if len <= size {
            let (bytes, mode) = (read_part()?, if replace { PutMode::Overwrite } else { PutMode::Create });
            return self.wait(async move { client.put_opts(&location, bytes.into(), mode.into()).await.map(drop) });
        }
        let _turn = self.large_upload.lock();
        let finisher = if replace { &self.client } else { &self.cautious }.clone();
        self.wait(async move {
            let id = client.create_multipart(&location).await?;
            let (client, location, id) = (&client, &location, &id);
            let parts = stream::iter(0..len.div_ceil(size) as usize).map(move |number| {
                let bytes =
                    read_part().map_err(|cause| object_store::Error::Generic { store: "S3", source: cause.into() });
                async move { client.put_part(location, id, number, bytes?.into()).await }
            });
            let done = async {
                finisher.complete_multipart(location, id, parts.buffered(PARTS_AT_ONCE).try_collect().await?).await
            };
            let done = done.await;
            if done.is_err() {
                // The first error is the one to report.
                let _ = client.abort_multipart(location, id).await;
            }
            done.map(drop)
        })
    }
}

/// Refuses to go looking for credentials at an address that the user did not give.
fn configure(builder: AmazonS3Builder) -> Result<AmazonS3Builder, Error> {
    let has =
        |keys: &[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some_and(|value| !value.is_empty()));
    let sources: [&[Key]; 5] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    if !sources.into_iter().any(has) {
        return Err(Error::Usage(
            "-o s3://… needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT to \
             use an instance's role. For a store other than Amazon's, also set AWS_ENDPOINT_URL"
                .into(),
        ));
    }
    if let Some(endpoint) = endpoint(&builder)
        && !url::Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    {
        return Err(Error::Usage("AWS_ENDPOINT_URL must be a URL that starts with https:// or http://".into()));
    }
    let options = client_options(&builder);
    Ok(builder.with_client_options(options))
}

fn endpoint(builder: &AmazonS3Builder) -> Option<String> {
    builder.get_config_value(&Key::S3Endpoint).or_else(|| builder.get_config_value(&Key::Endpoint))
}

/// A transfer may take any time, as long as it does not fall silent.
fn client_options(builder: &AmazonS3Builder) -> ClientOptions {
    let is_plain = endpoint(builder).is_some_and(|endpoint| endpoint.starts_with("http://"));
    let options = ClientOptions::new().with_allow_http(is_plain).with_timeout_disabled();
    let options = options.with_read_timeout(Duration::from_secs(300));
    [ClientConfigKey::ProxyUrl, ClientConfigKey::ProxyExcludes, ClientConfigKey::ProxyCaCertificate].into_iter().fold(
        options,
        |options, key| match builder.get_config_value(&Key::Client(key)) {
            Some(value) => options.with_config(key, value),
            None => options,
        },
    )
}

async fn len_of(client: AmazonS3, location: Location) -> object_store::Result<Option<u64>> {
    match client.head(&location).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => found.map(|object| Some(object.size)),
    }
}

impl Store for Bucket {
    fn at_once(&self) -> usize {
        AT_ONCE
    }

    fn foresee(&self, paths: &mut dyn Iterator<Item = &str>) {
        let located = paths.filter_map(|path| Some((path.to_owned(), self.locate(path).ok()?, self.client.clone())));
        let lens = stream::iter(located.collect::<Vec<_>>())
            .map(|(path, location, client)| async move { Ok((path, len_of(client, location).await?)) });
        // After an error, each path is asked for on its own, which reports it.
        *self.foreseen.lock() = self.wait(lens.buffer_unordered(2 * AT_ONCE).try_collect()).unwrap_or_default();
    }

    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        let foreseen = self.foreseen.lock().remove(path);
        foreseen.map_or_else(|| self.wait(len_of(self.client.clone(), self.locate(path)?)), Ok)
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>> {
        let (client, location) = (self.client.clone(), self.locate(path)?);
        let chunks = self.wait(async move { Ok(client.get(&location).await?.into_stream()) })?;
        Ok(Box::new(Download { bucket: self, chunks: Some(chunks), unread: Bytes::new() }))
    }

    fn prepare(&self, path: &str) -> io::Result<()> {
        self.locate(path).map(drop)
    }

    fn place(&self, part: &Path, path: &str, replace: bool) -> io::Result<()> {
        self.foreseen.lock().remove(path);
        let is_there = || io::Result::Ok(Digest::of(self.open(path)?)? == Digest::of(File::open(part)?)?);
        match self.upload(File::open(part)?, self.locate(path)?, replace) {
            // An upload whose answer was lost is sent again, and then meets itself.
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists && is_there()? => {}
            // To the caller that would mean a lost part, which it would fetch again and again.
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(io::Error::other(cause.to_string())),
            done => done?,
        }
        fs::remove_file(part).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.foreseen.lock().clear();
        let (client, from, to) = (self.client.clone(), self.locate(from)?, self.locate(to)?);
        self.wait(async move { client.rename(&from, &to).await })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.foreseen.lock().clear();
        let (client, location) = (self.client.clone(), self.locate(path)?);
        // An object can share its name with a folder, and only the folders of the state are ours to empty.
        let below = if path.starts_with(STATE) { client.list(Some(&location)) } else { stream::empty().boxed() };
        let doomed = below.map_ok(|object| object.location).chain(stream::iter([Ok(location)]));
        self.wait(async move { client.delete_stream(doomed.boxed()).try_for_each(|_| async { Ok(()) }).await })
    }
}

struct Download<'a> {
    bucket: &'a Bucket,
    chunks: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    unread: Bytes,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty()
            && let Some(mut chunks) = self.chunks.take()
        {
            let next =
                self.bucket.wait(async move { Ok(chunks.try_next().await?.map(|chunk| (chunk, Some(chunks)))) })?;
            (self.unread, self.chunks) = next.unwrap_or_default();
        }
        (&mut self.unread).reader().read(buffer)
    }
}
