import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;

/** Runs ActiveMQ Classic with its defaults. The arguments are its STOMP address and the driver's port. */
public final class Launcher {
  public static void main(String[] args) throws Exception {
    BrokerService broker = new BrokerService();
    broker.setUseJmx(false);
    broker.setDataDirectory("data");
    broker.addConnector("stomp://" + args[0]);
    broker.start();
    Driver.serve(new ActiveMQConnectionFactory("vm://localhost?create=false"), Integer.parseInt(args[1]));
  }
}
