//! Where instances come from, and which of them run.

use std::sync::Arc;

use offshoot_testkit::{HttpReply, Running, Server};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use super::{Batch, ONE_ATTEMPT, solve};

pub fn parquet_of(task: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    let fields = task.as_object().unwrap();
    let columns: String = fields.keys().map(|name| format!("required binary {name} (UTF8);")).collect();
    let schema = Arc::new(parse_message_type(&format!("message task {{ {columns} }}")).unwrap());
    let mut writer = SerializedFileWriter::new(&mut bytes, schema, Default::default()).unwrap();
    let mut rows = writer.next_row_group().unwrap();
    for value in fields.values() {
        let mut column = rows.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&[ByteArray::from(value.as_str().unwrap())], None, None).unwrap();
        column.close().unwrap();
    }
    rows.close().unwrap();
    writer.close().unwrap();
    bytes
}

#[test]
fn a_data_set_is_fetched_by_name() {
    let batch = Batch::new();
    let shards = [parquet_of(&batch.task(0)), parquet_of(&batch.task(1))];
    let names =
        ["data/dev-00000-of-00001.parquet", "data/test-00000-of-00002.parquet", "data/test-00001-of-00002.parquet"];
    let hub = Server::start(move |request| match request.path.as_str() {
        _ if request.header("authorization") != Some("Bearer hub-token") => HttpReply::new(401),
        "/api/datasets/lab/bugs" => {
            HttpReply::json(200, &json!({"sha": "abc", "siblings": names.map(|name| json!({"rfilename": name}))}))
        }
        path => match names[1..].iter().position(|name| path == format!("/datasets/lab/bugs/resolve/abc/{name}")) {
            Some(shard) => HttpReply::new(200).body(shards[shard].clone()),
            None => HttpReply::new(404),
        },
    });
    let (batch, server) = (batch.env("HF_ENDPOINT", hub.url()), Server::model(solve));
    let run = |token, split| {
        let mut command = batch.command("lab/bugs", &server, ONE_ATTEMPT);
        Running::start(command.args(["--split", split]).env("HF_TOKEN", token)).wait()
    };
    run("wrong", "test").exits(2).says("HF_TOKEN");
    run("hub-token", "train").exits(2).says("no split `train`");
    run("hub-token", "test").success();
    batch.assert_each_has_its_own_patch(2);
}

#[test]
fn a_malformed_instance_is_reported_by_line_and_the_rest_go_on() {
    let (batch, server) = (Batch::new(), Server::model(solve));
    batch.write([batch.task(0).to_string(), "{\"instance_id\": \"t".into(), batch.task(1).to_string()]);
    batch.run(&server, &[]).exits(1).says("tasks.jsonl, line 2");
    batch.assert_each_has_its_own_patch(2);
}

#[test]
fn filters_come_before_slices() {
    let (batch, server) = (Batch::of(14), Server::model(solve));
    batch.run(&server, &["--filter", "^t1", "--slice", "1:3"]).success();
    batch.run(&server, &["--instance", "t5"]).success();
    assert_eq!(batch.patches().into_keys().collect::<Vec<_>>(), ["t10", "t11", "t5"]);
    batch.run(&server, &["--instance", "t99"]).exits(2).says("no instance t99");
    batch.run(&server, &["--filter", "nothing"]).exits(2).says("none of the 14");
}
