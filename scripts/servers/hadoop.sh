# Two throwaway Hadoop clusters, each with a Hive metastore, and Spark as the judge. The jars come from PyPI's pyspark.
# `plain` has one NameNode and a mock key server. `secure` has two NameNodes, Kerberos, and encryption on every wire.
# MariaDB is their source, and MinIO another place for tables.

# These servers listen on every interface, so they and their tests get a network that has only loopback.
isolate() {
    unshare --net sleep infinity &
    local holder=$!
    await test ! /proc/$holder/ns/net -ef /proc/$$/ns/net
    isolated=(nsenter --net="/proc/$holder/ns/net")
    "${isolated[@]}" ip link set lo up
}

cargo() {
    # The build may need the network.
    command cargo "${@:1:5}" --no-run -- --list >/dev/null
    "${isolated[@]}" cargo "$@"
}

install_hadoop() {
    ((EUID == 0)) || { echo "a network namespace takes root" >&2 && return 1; }
    command -v java >/dev/null || apt_install default-jre-headless
    [[ -f /usr/share/java/jersey1-servlet.jar && -x /usr/sbin/krb5kdc && $(command -v kinit) && $(command -v ip) ]] ||
        apt_install libjersey1-{core,server,servlet}-java krb5-{kdc,admin-server,user} iproute2
    python_install hadoop --no-deps pyspark==3.0.1
    python_install spark pyspark==4.3.0
    hadoop_jars="$(echo "$installs"/hadoop/lib/*/site-packages/pyspark/jars)/*"
    hadoop_jars+=$(printf :%s /usr/share/java/{jersey1-{core,server,servlet},jsr311-api}.jar)
    spark_jars="$(echo "$installs"/spark/lib/*/site-packages/pyspark/jars)/*"
}

xml() {
    echo '<configuration>'
    for property; do echo "<property><name>${property%%=*}</name><value>${property#*=}</value></property>"; done
    echo '</configuration>'
}

# Makes $scratch/NAME a folder of configuration, and $scratch/NAME/hadoop a command that runs a class with it.
cluster() {
    conf=$scratch/$1
    mkdir -p "$conf"/webapps/{hdfs,datanode,static}
    printf 'log4j.%s\n' rootLogger=WARN,e appender.e{=org.apache.log4j.ConsoleAppender,.layout=org.apache.log4j.SimpleLayout,.target=System.err} \
        >"$conf/log4j.properties"
    echo rootLogger.level=off >"$conf/log4j2.properties"
    # Hadoop 2's client cannot decrypt on Java 17, so the shell is Hadoop 3's.
    cat >"$conf/hadoop" <<END
#!/bin/sh
if [ "\$1" = fs.FsShell ]; then jars="$spark_jars"; else jars="$hadoop_jars"; fi
exec java ${java[*]} -cp "$conf:\$jars" "org.apache.hadoop.\$@"
END
    chmod +x "$conf/hadoop"
}

serve() {
    "${isolated[@]}" "${@:2}" &>"$scratch/$1.log" &
    echo $! >"$scratch/$1.pid"
}

listens() {
    "${isolated[@]}" bash -c ": </dev/tcp/127.0.0.1/$1"
}

metastore() {
    serve "metastore-$1" env -C "$conf" java "${java[@]}" -cp "$conf:$spark_jars" -Dlog4j.configurationFile=log4j2.properties \
        -Dhive.metastore.warehouse.dir="$conf/warehouse" \
        -Ddatanucleus.schema.autoCreateAll=true -Dhive.metastore.schema.verification=false -Dderby.system.durability=test \
        org.apache.hadoop.hive.metastore.HiveMetaStore -p "$1"
}

start_plain() {
    cluster plain
    xml fs.defaultFS=hdfs://localhost:18020 hadoop.tmp.dir="$conf/data" >"$conf/core-site.xml"
    xml "${hdfs[@]}" dfs.encryption.key.provider.uri=kms://http@localhost:19600/kms >"$conf/hdfs-site.xml"
    xml hive.metastore.uris=thrift://localhost:19083 >"$conf/hive-site.xml"
    serve kms python3 crates/transship/tests/it/hadoop/kms.py 19600
    metastore 19083
    "${isolated[@]}" "$conf/hadoop" hdfs.server.namenode.NameNode -format -force &>"$scratch/format.log"
    serve namenode "$conf/hadoop" hdfs.server.namenode.NameNode
    serve datanode "$conf/hadoop" hdfs.server.datanode.DataNode
}

start_kerberos() {
    printf '%s\n' '[libdefaults]' default_realm=TEST dns_lookup_kdc=false rdns=false udp_preference_limit=1 '[realms]' 'TEST={' \
        kdc=127.0.0.1:10088 kdc_{,tcp_}listen=127.0.0.1:10088 max_renewable_life=1d database_name="$scratch/kdb" \
        key_stash_file="$scratch/stash" '}' >"$KRB5_CONFIG"
    kdb5_util create -s -P test
    for principal in {hdfs,HTTP,hive}/localhost etl; do
        kadmin.local addprinc -randkey "$principal"
        kadmin.local ktadd -k "$scratch/${principal%/*}.keytab" "$principal"
    done
    serve kdc krb5kdc -n
    await "${isolated[@]}" kinit -kt "$scratch/hdfs.keytab" hdfs/localhost
}

start_secure() {
    cluster secure
    xml fs.defaultFS=hdfs://pair hadoop.tmp.dir="$conf/data" hadoop.security.authentication=kerberos \
        hadoop.rpc.protection=privacy hadoop.proxyuser.hive.{hosts,users}=\* >"$conf/core-site.xml"
    xml "${hdfs[@]}" dfs.nameservices=pair dfs.ha.namenodes.pair=n1,n2 dfs.permissions.enabled=false \
        dfs.namenode.rpc-address.pair.n{1=localhost:28021,2=localhost:28022} \
        dfs.namenode.http-address.pair.n{1=localhost:28071,2=localhost:28072} dfs.namenode.shared.edits.dir="file://$conf/edits" \
        dfs.client.failover.proxy.provider.pair=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider \
        dfs.{name,data}node.{keytab.file="$scratch/hdfs.keytab",kerberos.principal=hdfs/localhost@TEST} \
        dfs.web.authentication.kerberos.{keytab="$scratch/HTTP.keytab",principal=HTTP/localhost@TEST} \
        dfs.block.access.token.enable=true ignore.secure.ports.for.testing=true dfs.data.transfer.protection=privacy \
        dfs.encrypt.data.transfer.cipher.suites=AES/CTR/NoPadding >"$conf/hdfs-site.xml"
    xml hive.metastore.uris=thrift://localhost:29083 hive.metastore.sasl.enabled=true \
        hive.metastore.kerberos.{keytab.file="$scratch/hive.keytab",principal=hive/localhost@TEST} >"$conf/hive-site.xml"
    metastore 29083
    local namenode=("$conf/hadoop" hdfs.server.namenode.NameNode)
    "${isolated[@]}" "${namenode[@]}" -Ddfs.ha.namenode.id=n1 -Dhadoop.tmp.dir="$conf/n1" -format -force &>"$scratch/format.log"
    cp -r "$conf/n1" "$conf/n2"
    for id in n1 n2; do serve $id "${namenode[@]}" -Ddfs.ha.namenode.id=$id -Dhadoop.tmp.dir="$conf/$id"; done
    serve secure-datanode "$conf/hadoop" hdfs.server.datanode.DataNode
}

# The DataNode has reported to the active NameNode.
is_up() {
    "${isolated[@]}" "$scratch/$1/hadoop" hdfs.tools.DFSAdmin -report | grep 'Live datanodes (1)'
}

start() {
    install_hadoop
    isolate
    unset "${!HADOOP_@}" "${!HIVE_@}"
    export KRB5_CONFIG=$scratch/krb5.conf KRB5_KDC_PROFILE=$scratch/krb5.conf KRB5CCNAME=FILE:$scratch/tickets
    export TRANSSHIP_TEST_HADOOP=$scratch TRANSSHIP_TEST_SPARK_PYTHON=$installs/spark/bin/python
    java=(-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.security.krb5.conf="$KRB5_CONFIG"
        --add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED)
    hdfs=(dfs.replication=1 dfs.datanode.{,ipc.,http.}address=127.0.0.1:0 dfs.namenode.http-address=127.0.0.1:19870)
    start_kerberos &>"$scratch/kerberos.log"
    start_plain
    start_secure
    local server
    for server in mysql minio; do
        mkdir "$scratch/$server"
        # shellcheck source=/dev/null
        source "scripts/servers/$server.sh"
        scratch=$scratch/$server start
    done
    if ! { await listens 28021 && await "${isolated[@]}" "$conf/hadoop" hdfs.tools.DFSHAAdmin -transitionToActive n1 &&
        await listens 19083 && await listens 29083 && await is_up plain && await is_up secure; }; then
        tail -n 20 "$scratch"/*.log >&2
        return 1
    fi
}
