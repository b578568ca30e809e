import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.security.Provider;
import java.security.Security;
import java.util.Map;
import javax.security.auth.Subject;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.spi.LoginModule;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;

/** Makes a broker accept any login by AWS_MSK_IAM or OAUTHBEARER, and write it to a file. It checks nothing. */
public class Recorder implements LoginModule {
    static {
        Security.insertProviderAt(new Mechanisms(), 1);
    }

    public void initialize(Subject subject, CallbackHandler handler, Map<String, ?> state, Map<String, ?> options) {}
    public boolean login() { return true; }
    public boolean commit() { return true; }
    public boolean abort() { return false; }
    public boolean logout() { return true; }

    public static class Mechanisms extends Provider {
        Mechanisms() {
            super("Recorder", "1", "");
            put("SaslServerFactory.AWS_MSK_IAM", Server.class.getName());
            put("SaslServerFactory.OAUTHBEARER", Server.class.getName());
        }
    }

    public static class Server implements SaslServerFactory, SaslServer {
        private String mechanism;
        private boolean complete;

        public SaslServer createSaslServer(String name, String protocol, String host, Map<String, ?> settings, CallbackHandler handler) {
            Server server = new Server();
            server.mechanism = name;
            return server;
        }

        public byte[] evaluateResponse(byte[] message) {
            try {
                Files.writeString(Path.of(System.getProperty("logins")), new String(message) + "\n", StandardOpenOption.APPEND);
            } catch (IOException cause) {
                throw new UncheckedIOException(cause);
            }
            complete = true;
            return (mechanism.equals("OAUTHBEARER") ? "" : "{\"version\":\"2020_10_22\",\"request-id\":\"1\"}").getBytes();
        }

        public String[] getMechanismNames(Map<String, ?> settings) { return new String[] {"AWS_MSK_IAM", "OAUTHBEARER"}; }
        public String getMechanismName() { return mechanism; }
        public boolean isComplete() { return complete; }
        public String getAuthorizationID() { return "alice"; }
        public byte[] unwrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public byte[] wrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public Object getNegotiatedProperty(String name) { return null; }
        public void dispose() {}
    }
}
