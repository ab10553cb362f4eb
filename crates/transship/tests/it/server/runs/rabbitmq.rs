//! A step that reads a real queue.

use serde_json::json;

use super::{kill_jobs, path_of, start, stop, until};
use crate::queues::numbered;
use crate::rabbitmq::with_broker;
use crate::server::Server;

#[test]
#[ignore = "needs a broker"]
fn a_queue_is_read_until_a_person_stops_it() {
    with_broker(|bus| {
        bus.project("{from: bus, to: bus, streams: {$A: {as: $B}}}");
        bus.put("$A", numbered(0..3));
        let server = Server::start(bus);
        let job = start(&server, json!({}));
        until(&server, &path_of(&job), |job| job["is_endless"] == true && job["steps"][0]["rows"] == 3);
        assert_eq!(bus.take("$B", 3).len(), 3);
        kill_jobs(bus);
        bus.put("$A", numbered(3..5));
        assert!(bus.take("$B", 2).iter().any(|message| message["body"] == r#"{"id":4}"#));
        let stopped = stop(&server, &job);
        assert_eq!((&stopped["status"], &stopped["tries"]), (&json!("stopped"), &json!(2)));
    });
}
