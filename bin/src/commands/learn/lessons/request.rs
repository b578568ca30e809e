//! A request and its reply, byte by byte.

use anyhow::Context;
use klamm::{Isolation, Offset};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, number};
use crate::traffic::bytes::Labels;

pub(super) const QUESTION: &str = "What does a request look like on the wire?";
pub(super) const SOURCE: &str = "client/src/wire/frame.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    stage.cluster.write(&topic, 0, &["tea", "jam", "rye"]).await?;
    stage.show_log(&topic).await?;
    stage.watch(&["ListOffsets"])?;

    stage.say(
        "A client asks where this partition ends. Each exchange is shown with the client's name, the \
         time it took, the API and its version, and the gist of the request and of the reply.",
    )?;
    let admin = stage.client("shop").await?.admin();
    admin.list_offsets([(&topic, 0)], Offset::End, Isolation::ReadCommitted).await?;
    let asked = stage.wiretap.accepted("shop", "ListOffsets").pop();
    let (request, reply) = asked.context("the proxy saw no ListOffsets")?;
    let (end, request, reply) = (number(reply.body(), "Offset")?, request.frame(), reply.frame());

    stage.say(
        "Here is every byte of the request. Numbers are big-endian. A compact length is stored \
         plus one, which leaves zero to mean null. Tagged fields are room for later additions.",
    )?;
    stage.show_bytes(Labels::of_frame(request))?;
    stage.say("Here is every byte of the reply, which does not name its API or version:")?;
    stage.show_bytes(Labels::of_frame(reply))?;

    let (whole, header, body) =
        (request.encode().len(), request.header().len(), request.body().len());
    let (key, version, id) = (request.api_key(), request.version(), reply.correlation_id());
    let text = format!(
        "It is a size, a header and a body: here {} + {header} + {body} = {whole} bytes. No field's \
         name or type is sent. API key {key} and version {version} select a layout that both sides \
         know. The reply only repeats correlation id {id}, so the client must remember what it asked \
         in order to read that the partition ends at offset {end}.",
        whole - header - body,
    );
    Ok(Conclusion::new(text, json!({ "bytes": whole, "api_key": key, "end": end })))
}
