import jakarta.jms.*;

/** An application with the client's default settings, which makes a new connection after an error. */
final class Restarts extends Scenarios {
    /** Twelve threads do what Spring's JmsTemplate does, and one more receives with automatic acknowledgement. */
    public void producerForEachMessage() throws Exception {
        ConnectionFactory factory = factory(0, "imqAddressList", String.join(",", nodes));
        Outages outages = new Outages();
        for (int i = 0; i < 12; i++) {
            Session[] session = {null};
            Connection[] connection = {null};
            outages.keepSending("sender" + i, text -> {
                try {
                    if (session[0] == null) {
                        connection[0] = factory.createConnection();
                        session[0] = connection[0].createSession();
                    }
                    send(session[0], queue(), text);
                } catch (JMSException e) {
                    session[0] = null;
                    if (connection[0] != null) {
                        connection[0].close();
                    }
                    throw e;
                }
            });
        }
        Handler receiver = outages.receiver("receiver");
        background(() -> {
            while (true) {
                try (Connection connection = factory.createConnection()) {
                    connection.start();
                    MessageConsumer consumer = connection.createSession().createConsumer(queue());
                    for (Message message; (message = consumer.receive()) != null;) {
                        receiver.handle(message);
                    }
                } catch (JMSException e) {
                    System.err.println("receiving again after: " + e);
                }
            }
        }).setName("receiver");
        outages.endure();
    }
}
