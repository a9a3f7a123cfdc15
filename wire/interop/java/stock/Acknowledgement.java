import jakarta.jms.*;
import java.util.concurrent.CountDownLatch;

/** What each acknowledgement mode removes, and how the rest comes back. */
final class Acknowledgement extends Scenarios {
    public void autoLeavesPrefetchedMessagesUnmarked() throws Exception {
        send(session(0), queue(), numbers(0, 6));
        try (Connection connection = connect(1)) {
            expect(connection.createSession().createConsumer(queue()), "0", "1");
        }
        expectDelivery(1, session(2).createConsumer(queue()), numbers(2, 6));
    }

    public void clientCoversAllThatWasReceived() throws Exception {
        send(session(0), queue(), numbers(0, 6));
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue());
            expect(consumer, "0", "1").acknowledge();
            expect(consumer, "2", "3");
        }
        MessageConsumer consumer = session(2).createConsumer(queue());
        expectDelivery(2, consumer, "2", "3");
        expectDelivery(1, consumer, "4", "5");
    }

    public void dupsOk() throws Exception {
        send(session(0), queue(), numbers(0, 25));
        try (Connection connection = connect(1)) {
            expect(connection.createSession(Session.DUPS_OK_ACKNOWLEDGE).createConsumer(queue()), numbers(0, 25));
        }
        expectEmpty(queue());
    }

    public void recoverRepeatsOnlyWhatWasSeen() throws Exception {
        send(session(0), queue(), numbers(0, 5));
        try (Connection connection = connect(1)) {
            Session session = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
            MessageConsumer consumer = session.createConsumer(queue());
            expect(consumer, "0").acknowledge();
            for (int count = 1; count <= 3; count++) {
                expectDelivery(count, consumer, "1", "2");
                session.recover();
            }
            expectDelivery(4, consumer, "1", "2");
            expectDelivery(1, consumer, "3", "4").acknowledge();
        }
        expectEmpty(queue());
    }

    public void recoverWithAFullPrefetchBuffer() throws Exception {
        send(session(0), queue(), numbers(0, 20));
        Session session = connect(1, "imqConsumerFlowLimit", "4").createSession(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(queue());
        for (int seen : new int[] {1, 7, 4, 20}) {
            session.recover();
            expect(consumer, numbers(0, seen));
        }
    }

    public void afterTheConsumerIsClosed() throws Exception {
        send(session(0), queue(), "seen", "unseen");
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue());
            Message seen = expect(consumer, "seen");
            consumer.close();
            try (Connection other = connect(2)) {
                expectDelivery(1, other.createSession().createConsumer(queue()), "unseen");
            }
            seen.acknowledge();
        }
        expectEmpty(queue());
    }

    /**
     * The closing consumer names the recovered message as its last whether or not it has seen it again.
     * So the message stays with the session, which might yet acknowledge it.
     */
    public void consumerClosedAfterRecover() throws Exception {
        send(session(0), queue(), "a", "b");
        Session session = connect(1).createSession(Session.CLIENT_ACKNOWLEDGE);
        try (MessageConsumer consumer = session.createConsumer(queue())) {
            expect(consumer, "a");
            session.recover();
            awaitPrefetch(consumer, 2);
        }
        MessageConsumer other = session(2).createConsumer(queue());
        expectDelivery(1, other, "b");
        session.close();
        check(expect(other, "a").getJMSRedelivered(), "the message is not marked as redelivered");
    }

    public void consumerClosedWithMixedPriorities() throws Exception {
        Session sender = session(0);
        MessageProducer producer = sender.createProducer(queue());
        for (int mode : new int[] {Session.AUTO_ACKNOWLEDGE, Session.CLIENT_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE}) {
            try (Session session = connect(1).createSession(mode)) {
                MessageConsumer consumer = session.createConsumer(queue());
                for (String text : new String[] {"1", "9", "5"}) {
                    producer.send(sender.createTextMessage(text), DeliveryMode.PERSISTENT, Integer.parseInt(text), 0);
                }
                awaitPrefetch(consumer, 3);
                Message first = expect(consumer, "9");
                consumer.close();
                first.acknowledge();
                try (Session other = session(2)) {
                    expect(other.createConsumer(queue()), "5", "1");
                }
            }
        }
        expectEmpty(queue());
    }

    public void listenerThatClosesItsConsumer() throws Exception {
        send(session(0), queue(), "a", "b");
        CountDownLatch closed = new CountDownLatch(1);
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession().createConsumer(queue());
            consumer.setMessageListener(listener(message -> {
                consumer.close();
                closed.countDown();
            }));
            eventually("the listener", () -> closed.getCount() == 0);
        }
        expectDelivery(1, session(2).createConsumer(queue()), "b");
    }

    public void listenerThatKeepsThrowing() throws Exception {
        Session session = session(0);
        Message message = session.createTextMessage("poison");
        message.setStringProperty("scenario", name);
        session.createProducer(queue()).send(message);
        session(1, "imqOnMessageExceptionRedeliveryAttempts", "2", "imqOnMessageExceptionRedeliveryIntervals", "1")
                .createConsumer(queue()).setMessageListener(m -> {
                    throw new UnsupportedOperationException("always fails");
                });
        expectDead("poison", "UNDELIVERABLE");
    }

    public void none() throws Exception {
        send(session(0), queue(), numbers(0, 5));
        try (Connection connection = connect(1)) {
            Session session = ((com.sun.messaging.jms.Connection) connection).createSession(com.sun.messaging.jms.Session.NO_ACKNOWLEDGE);
            expect(session.createConsumer(queue()), numbers(0, 5));
        }
        expectEmpty(queue());
    }

    public void withoutWaitingForReplies() throws Exception {
        try (Connection connection = connect(0, "imqAckOnProduce", "false", "imqAckOnAcknowledge", "false")) {
            Session session = connection.createSession();
            send(session, queue(), numbers(0, 300));
            expect(session.createConsumer(queue()), numbers(0, 300));
        }
        expectEmpty(queue());
    }
}
