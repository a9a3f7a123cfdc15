import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;

/** Runs Artemis with the STOMP acceptor of a new instance. The arguments are its address and the driver's port. */
public final class Launcher {
  public static void main(String[] args) throws Exception {
    ConfigurationImpl configuration = new ConfigurationImpl();
    configuration.setSecurityEnabled(false).setJMXManagementEnabled(false).setJournalType(JournalType.NIO);
    configuration.setMaxDiskUsage(-1); // the test's disk may be nearly full of other things
    configuration.addAcceptorConfiguration("driver", "vm://0");
    configuration.addAcceptorConfiguration("stomp", "tcp://" + args[0] + "?protocols=STOMP");
    new EmbeddedActiveMQ().setConfiguration(configuration).start();
    Driver.serve(new ActiveMQConnectionFactory("vm://0"), Integer.parseInt(args[1]));
  }
}
