//! HDFS, Kerberos and the Hive metastore, with Spark as the judge.
