import jakarta.jms.*;
import java.util.List;

/** What belongs to a connection: its login, client ID, temporary destinations and delivery gate. */
final class Connections extends Scenarios {
    public void badLogin() throws Exception {
        refused(JMSSecurityException.class, () -> factory(0).createConnection("guest", "wrong"));
        refused(JMSSecurityException.class, () -> factory(0).createConnection("nobody", "guest"));
    }

    public void clientIdIsUniqueInTheCluster() throws Exception {
        for (int node : List.of(0, 1, 2)) {
            try (Connection holder = factory(node).createConnection(); Connection rival = factory(node + 1).createConnection()) {
                holder.setClientID(name);
                refused(InvalidClientIDException.class, () -> rival.setClientID(name));
            }
        }
    }

    public void stoppedConnectionGetsNothing() throws Exception {
        Connection connection = factory(0).createConnection();
        Session stopped = connection.createSession();
        MessageConsumer consumer = stopped.createConsumer(queue(), "JMSType IS NULL");
        MessageConsumer witness = session(0).createConsumer(queue(), "JMSType = 'marker'");
        Session sender = session(1);
        for (String text : List.of("before the first start", "after a stop")) {
            send(sender, queue(), text);
            // A later message of the same queue reaches the same node, and then the stopped connection gets a reply.
            // A delivery of the first message would have come before that reply.
            Message marker = sender.createTextMessage("marker");
            marker.setJMSType("marker");
            sender.createProducer(queue()).send(marker);
            expect(witness, "marker");
            stopped.createProducer(queue());
            equal(null, consumer.receiveNoWait(), "received while stopped");
            connection.start();
            expectDelivery(1, consumer, text);
            connection.stop();
        }
    }

    public void requestAndReplyAcrossNodes() throws Exception {
        Session requester = session(0);
        Session responder = session(1);
        MessageConsumer requests = responder.createConsumer(queue());
        for (Destination replyTo : List.of(requester.createTemporaryQueue(), requester.createTemporaryTopic())) {
            MessageConsumer replies = requester.createConsumer(replyTo);
            Message request = requester.createTextMessage("ping");
            request.setJMSReplyTo(replyTo);
            requester.createProducer(queue()).send(request);
            Destination target = expect(requests, "ping").getJMSReplyTo();
            refused(JMSException.class, () -> responder.createConsumer(target));
            send(responder, target, "pong");
            expect(replies, "pong");
        }
    }

    public void temporaryQueueEndsWithItsConnection() throws Exception {
        Session other = session(1);
        TemporaryQueue temporary;
        try (Connection owner = connect(0)) {
            temporary = owner.createSession().createTemporaryQueue();
            send(other, temporary, "in time");
        }
        eventually("the temporary queue to go", () -> {
            try {
                send(other, temporary, "too late");
                return false;
            } catch (InvalidDestinationException e) {
                return true;
            } catch (JMSException e) {
                return false; // it went between the producer's creation and the send
            }
        });
    }

    public void addressForms() throws Exception {
        String node = nodes.get(0);
        for (String address : List.of("mq://" + node, "mq://" + node + "/jms", "mqtcp://" + node + "/jms")) {
            Session session = session(0, "imqAddressList", address);
            try (MessageConsumer consumer = session.createConsumer(queue())) {
                expectNoMore(session, queue(), consumer);
            }
        }
    }
}
