//! Real clusters' configuration. It is only resolved: no host that it names is contacted.

use crate::lake::{explained, project};
use crate::support::{check_each, data, names_in};

#[test]
#[ignore = "needs the public data sets"]
fn every_folder_resolves_to_its_properties() {
    check_each(names_in(data("hadoop")).into_iter().map(|name| (name, ())), |name, ()| {
        let (folder, wanted) = (format!("hadoop/{name}"), super::expected(&format!("hadoop/{name}")));
        let url = if wanted["default_fs"] == "file:///" { "out/" } else { "hdfs:///out/" };
        let found =
            explained(&project(&format!("{{url: '{url}', hadoop_conf: '{}', hive: {{}}}}", data(&folder).display())));
        assert_eq!(found.len(), wanted["properties_with_a_value"]);
        assert_eq!(found["fs.defaultFS"].0, wanted["default_fs"]);
        for (property, value) in wanted["expansions"].as_object().unwrap() {
            assert_eq!(found[property].0, value["expanded"]);
        }
        for (service, nodes) in wanted["ha_namenodes"].as_object().unwrap() {
            for (node, address) in nodes.as_object().unwrap() {
                assert_eq!(found[&format!("dfs.namenode.rpc-address.{service}.{node}")].0, *address);
            }
        }
    });
}
