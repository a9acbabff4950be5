//! The I/O for Cellucid's viewers: their record files, their processes, and HTTP to their endpoints.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{Method, StatusCode, header};
use hyper_util::rt::TokioIo;
use tabmux_core::adapters::cellucid::{Done, Fault, Job, Record, Request, Response};
use tabmux_core::json::{self, Private};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::Position;

use crate::blocking::blocking;
use crate::process::{is_running, lineage};
use crate::{open_files, os};

const MAX_RECORD: u64 = 64 << 10;
const MAX_VIEWERS: usize = 256;
const MAX_BODY: usize = 64 << 20;

/// Does one job without blocking the broker's thread.
pub async fn run(job: Job) -> Done {
    match job {
        Job::Http(purpose, Private(request)) => {
            let answer = timeout(request.time_limit, exchange(*request)).await;
            Done::Http(purpose, answer.unwrap_or(Err(Fault::Silent)))
        }
        Job::Scan(folder) => loop {
            let path = folder.clone();
            match blocking(move || scan(&path)).await {
                // That says nothing about the viewers, so they stay as they were.
                Err(error) if os::means_out_of_files(&error) => {
                    let _ = open_files::check();
                    sleep(Duration::from_millis(100)).await;
                }
                records => return Done::Scan(folder, records.map(Private)),
            }
        },
        Job::Lineage(viewer, pid) => {
            let ancestors = blocking(move || lineage(pid)).await;
            Done::Lineage(
                viewer,
                ancestors.iter().map(|process| process.pid).collect(),
            )
        }
    }
}

/// This computer's live records. Those whose process has ended are removed. This blocks.
pub fn scan(folder: &Path) -> io::Result<Vec<Record>> {
    let entries = match tabmux_proto::os::check_private(folder).and_then(|()| fs::read_dir(folder))
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut records = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()) {
        let Some(record) = read(&path)?.filter(|record| is_of_this_host(record, &path)) else {
            continue;
        };
        if !is_running(record.pid) {
            let _ = fs::remove_file(path);
        } else if records.len() < MAX_VIEWERS {
            records.push(record);
        }
    }
    Ok(records)
}

/// Whatever can't be read is no record, unless the fault is ours.
fn read(path: &Path) -> io::Result<Option<Record>> {
    if path.extension().is_none_or(|ending| ending != "json") || !path.is_file() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    match fs::File::open(path).and_then(|file| file.take(MAX_RECORD).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Record::parse(bytes.into())),
        Err(error) if os::means_out_of_files(&error) => Err(error),
        Err(_) => Ok(None),
    }
}

fn is_of_this_host(record: &Record, file: &Path) -> bool {
    let host = sysinfo::System::host_name().unwrap_or_default();
    record.is_from_here(&host, |pid, port| {
        let written = fs::metadata(file).and_then(|file| file.modified());
        let age = written.ok().and_then(|time| time.elapsed().ok());
        crate::servers::is_listening(pid, port, age.unwrap_or_default())
    })
}

/// Goes straight to loopback, with no proxy, no redirect and no `Origin`. Each request gets a fresh
/// connection, because on a reused one Python's answer comes 40 ms late.
async fn exchange(
    Request {
        endpoint,
        target,
        body,
        ..
    }: Request,
) -> Result<Response, Fault> {
    let mut request = hyper::Request::builder()
        .uri(target)
        .header(
            header::HOST,
            &endpoint.url[Position::BeforeHost..Position::AfterPort],
        )
        .header(header::AUTHORIZATION, format!("Bearer {}", endpoint.token))
        .header(header::CONNECTION, "close");
    if body.is_some() {
        request = request
            .method(Method::POST)
            .header(header::CONTENT_TYPE, "application/json");
    }
    let request = request
        .body(Full::new(body.unwrap_or_default()))
        .map_err(|_| Fault::Gone)?;
    let stream = TcpStream::connect(&endpoint.addresses[..]).await;
    // With its own socket open, as for a page or a session, so that all three meet one limit.
    open_files::check().map_err(Fault::OutOfFiles)?;
    let stream = stream.map_err(|_| Fault::Gone)?;
    let _ = stream.set_nodelay(true);
    let mut http = hyper::client::conn::http1::Builder::new();
    let handshake = http
        .title_case_headers(true)
        .handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|_| Fault::Broken)?;
    let answer = async {
        let (head, body) = sender
            .send_request(request)
            .await
            .map_err(|_| Fault::Broken)?
            .into_parts();
        if matches!(
            head.status,
            StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND
        ) {
            return Err(Fault::Gone);
        }
        let body = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => Private(json::mend_surrogates(body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => return Err(Fault::TooLarge),
            Err(_) => return Err(Fault::Broken),
        };
        let phrase = head
            .status
            .canonical_reason()
            .unwrap_or("<unknown status code>");
        Ok(Response {
            status: head.status.as_u16(),
            phrase,
            body,
        })
    };
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = drive => never,
    }
}
