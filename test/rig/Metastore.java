import java.net.InetSocketAddress;
import java.net.URI;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Serves the Hive Metastore on a port of loopback, which its own main cannot be held to. */
public class Metastore {
  /** The metastore makes a folder for each location. S3 needs none, and these jars cannot reach it. */
  public static class NoFolders extends RawLocalFileSystem {
    @Override public URI getUri() { return URI.create("s3://bucket"); }
    @Override public Path getInitialWorkingDirectory() { return new Path("s3://bucket/"); }
    @Override public FileStatus getFileStatus(Path path) { return new FileStatus(0, true, 1, 1, 0, path); }
    @Override public FileStatus[] listStatus(Path path) { return new FileStatus[0]; }
    @Override public boolean exists(Path path) { return true; }
    @Override public boolean mkdirs(Path path, FsPermission permission) { return true; }
    @Override public boolean delete(Path path, boolean recursive) { return true; }
  }

  public static void main(String[] port) throws Exception {
    HiveConf settings = new HiveConf();
    TxnDbUtil.prepDb(settings);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(port[0])));
    var processor = new TSetIpAddressProcessor<>(HiveMetaStore.newRetryingHMSHandler(new HiveMetaStore.HMSHandler("tests", settings, false), settings));
    System.out.println("the metastore is ready");
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(processor)).serve();
  }
}
